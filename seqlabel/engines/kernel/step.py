"""One step of the plain scan and its gradient, as a `Program`.

Its inputs, for each text:    x, state, d_next, d_output, and zoneout and recurrent_mask if they are in use
Its results:                  next, output, d_state, d_x, and in `sums` the gradient of each array of the cell

A state's entries lie side by side. `d_next` and `d_output` are the gradients of `next` and `output`.
"""

import functools
import itertools
import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from seqlabel.cells.base import Cell, State
from seqlabel.engines.kernel.program import Program, UnsupportedError
from seqlabel.engines.kernel.tracing import trace
from seqlabel.nn.scan import masked_step, recurrent_product


class Form(NamedTuple):
    """What a step is given."""

    width: int  # of x
    projected: bool  # x is `xw` already
    zoneout: jax.ShapeDtypeStruct | None = None  # one text's `update`
    recurrent_mask: bool = False


def projected_form(cell: Cell) -> Form:
    """The least that a kernel must cover: a step that is given `xw`."""
    try:
        xw = jax.eval_shape(lambda cell: cell.project(jnp.zeros((1, cell.W.shape[0]), jnp.float32)), cell)
    except Exception as error:
        raise UnsupportedError(
            f"can't project inputs as wide as W ({type(error).__name__}: {error})"
        ) from error
    return Form(xw.shape[-1], projected=True)


def step_program(cell: Cell, form: Form) -> Program:
    """Raises an `UnsupportedError` that says why, if no program can do what the cell does."""
    arrays, structure = jax.tree.flatten(cell)
    shapes = tuple(jax.ShapeDtypeStruct(np.shape(array), jnp.result_type(array)) for array in arrays)
    # A program binds primitives again, and their parameters may name the mesh that they were traced under.
    context = jax.sharding.get_abstract_mesh(), jax.enable_x64.value
    program = _trace(structure, shapes, form, context)
    if isinstance(program, str):
        raise UnsupportedError(program)
    return program


@functools.lru_cache(maxsize=256)
def _trace(
    structure: Any, shapes: tuple[jax.ShapeDtypeStruct, ...], form: Form, context: Any
) -> Program | str:
    try:
        state = jax.eval_shape(lambda arrays: structure.unflatten(arrays).initial_state(1), shapes)
        for entry in state:
            if entry.dtype != jnp.float32:
                return f"has a state in {entry.dtype}"
            if entry.ndim > 2:
                return "has a matrix in its state"
        entries = [entry.shape[1:] for entry in state]
        width = sum(map(math.prod, entries))
        inputs = {"x": (form.width,), "state": (width,), "d_next": (width,), "d_output": entries[0]}
        if form.zoneout is not None:
            inputs["zoneout"] = form.zoneout.shape
        if form.recurrent_mask:
            inputs["recurrent_mask"] = entries[0]
        return trace(functools.partial(_step_and_gradient, structure, form, entries), shapes, inputs)
    except UnsupportedError as error:
        return str(error)
    except Exception as error:  # if the cell is at fault, the engine that runs it instead will raise this too
        return f"can't be traced with its gradient ({type(error).__name__}: {error})"


def join(state: State) -> Array:
    return jnp.concatenate([entry.reshape(len(entry), math.prod(entry.shape[1:])) for entry in state], axis=1)


def split(joined: Array, entries: list[tuple[int, ...]]) -> State:
    """The inverse of `join`, given each entry's shape without the batch axis."""
    parts = jnp.split(joined, list(itertools.accumulate(map(math.prod, entries[:-1]))), axis=1)
    return tuple(part.reshape(len(joined), *shape) for part, shape in zip(parts, entries, strict=True))


def _step_and_gradient(
    structure: Any, form: Form, entries: list[tuple[int, ...]], arrays: list[Array], inputs: dict[str, Array]
) -> tuple[dict[str, Array], list[Array]]:
    recurrent_mask = inputs.get("recurrent_mask")
    if form.zoneout is None:
        update = jnp.ones((len(inputs["x"]), 1), bool)  # the kernels never visit the padding
    else:
        update = inputs["zoneout"].astype(form.zoneout.dtype)

    def step(arrays: list[Array], joined: Array, x: Array) -> tuple[Array, Array]:
        cell, state = structure.unflatten(arrays), split(joined, entries)
        xw = x if form.projected else cell.project(x)
        hw = recurrent_product(cell, state[0], recurrent_mask)
        state = masked_step(cell, state, xw, hw, update, recurrent_mask)
        if [(entry.shape[1:], entry.dtype) for entry in state] != [(shape, jnp.float32) for shape in entries]:
            raise UnsupportedError("returns a state of other shapes or types than it was given")
        return join(state), state[0]

    (following, output), pull_back = jax.vjp(step, arrays, inputs["state"], inputs["x"])
    d_arrays, d_state, d_x = pull_back((inputs["d_next"], inputs["d_output"]))
    # An array of integers has no gradient, and nothing reads what stands in for it here.
    d_arrays = [jnp.zeros(()) if d.dtype == jax.dtypes.float0 else d for d in d_arrays]
    return {"next": following, "output": output, "d_state": d_state, "d_x": d_x}, d_arrays
