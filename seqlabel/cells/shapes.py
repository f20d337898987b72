"""What can be learned about a cell by tracing it, with nothing compiled or run."""

import contextlib
import inspect
import traceback
from collections.abc import Callable, Iterator
from typing import Any

import flax.errors
import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

from seqlabel.cells.base import Cell, LinearCell, State
from seqlabel.cells.spec import CellSpec
from seqlabel.errors import InputError

BATCH = 3
SMALL_WIDTHS = (8, 10, 12, 14, 16, 32, 48, 64, 128, 256)  # to check a cell at, if none is given
LEADING_AXES = "It must accept any leading axes: split, slice and reduce along axis=-1 only."
NO_MUTATION = "A cell must not change itself as it runs: name what changes in `states`, and return it."
NO_RANDOMNESS = "A cell must draw no random numbers as it runs: use recurrent dropout or zoneout."


def outline(cell: CellSpec, inputs: int, hidden: int) -> Cell:
    """The cell with shapes in place of its arrays."""
    kind = cell.kind
    with blame(kind, "could not be built", f"It is called as {kind.__name__}({inputs}, {hidden}, rngs)."):
        return jax.eval_shape(lambda: cell(inputs, hidden, nnx.Rngs(0)))


def accepts_width(cell: CellSpec, inputs: int, hidden: int) -> bool:
    try:
        built = outline(cell, inputs, hidden)
        _check_attributes(built)
        _check_step(built, inputs, (BATCH,), "")
    except InputError:
        return False
    return True


def small_width(cell: CellSpec, inputs: int = 5) -> int:
    """The first of `SMALL_WIDTHS` that the cell accepts, or the very first."""
    return next((hidden for hidden in SMALL_WIDTHS if accepts_width(cell, inputs, hidden)), SMALL_WIDTHS[0])


def check_shapes(cell: CellSpec, inputs: int = 5, hidden: int | None = None) -> None:
    """Raise an `InputError` that says what to mend, unless `cell` keeps the protocol at these widths."""
    _check_declarations(cell.kind)
    try:
        _check_at_width(cell, inputs, hidden or SMALL_WIDTHS[0])
    except InputError:
        if hidden or (accepted := small_width(cell, inputs)) == SMALL_WIDTHS[0]:
            raise
        _check_at_width(cell, inputs, accepted)


def _check_at_width(cell: CellSpec, inputs: int, hidden: int) -> None:
    built = outline(cell, inputs, hidden)
    _check_attributes(built)
    _check_step(built, inputs, (BATCH,), "")
    _check_step(built, inputs, (2, BATCH), LEADING_AXES)
    built.precision = "bfloat16"
    _check_step(built, inputs, (BATCH,), "In bfloat16 precision, leave the rounding to self.dot.")


def fault(cell: type[Cell], problem: str) -> InputError:
    return InputError(f"The cell {cell.__name__} {problem}".strip())


@contextlib.contextmanager
def blame(cell: type[Cell], problem: str, remedy: str) -> Iterator[None]:
    """Turn an error from deep inside JAX into one that names the cell's own line."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        cause = f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0].rstrip('.')}. {remedy}"
        if isinstance(error, jax.errors.TracerBoolConversionError):
            cause = "Python's if, and, or, min and max can't look at an array. Use jnp.where or jnp.maximum."
        elif isinstance(error, jax.errors.ConcretizationTypeError | jax.errors.TracerArrayConversionError):
            cause = "numpy, math and float() can't work on its arrays. Use jax.numpy."
        elif isinstance(error, flax.errors.TraceContextError):
            cause = NO_MUTATION
        elif isinstance(error, NotImplementedError):
            cause = str(error)
        raise fault(cell, f"{problem}{_place(cell, error)}: {cause}") from error


def _place(cell: type[Cell], error: Exception) -> str:
    methods = (vars(kind).values() for kind in cell.__mro__ if kind not in LinearCell.__mro__)
    files = {one.__code__.co_filename for group in methods for one in group if inspect.isfunction(one)}
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename in files]
    return f" at {frames[-1].filename}, line {frames[-1].lineno} (`{frames[-1].line}`)" if frames else ""


def _check_declarations(cell: type[Cell]) -> None:
    if not (isinstance(cell.states, tuple | list) and cell.states):
        raise fault(cell, f'has states = {cell.states!r}. Write a tuple of names, such as ("h",).')
    if not (isinstance(cell.blocks, int) and cell.blocks >= 1):
        raise fault(cell, f"has blocks = {cell.blocks!r}. Write the number of its gates, 1 or more.")


def _check_attributes(built: Cell) -> None:
    cell = type(built)
    if not {"hidden", "precision", "U"} <= vars(built).keys():
        raise fault(cell, "must call super().__init__(inputs, hidden, rngs) first in its __init__.")
    attributes = jax.tree.leaves_with_path(vars(built), is_leaf=lambda node: isinstance(node, nnx.Variable))
    for path, leaf in attributes:
        name = "self." + jax.tree_util.keystr(path, simple=True, separator=".")
        if isinstance(leaf, nnx.RngState):
            raise fault(cell, f"keeps random state in {name}. {NO_RANDOMNESS}")
        if isinstance(leaf, jax.Array | jax.ShapeDtypeStruct):
            remedy = "Wrap it in nnx.Param to learn it, or in nnx.Variable to keep it constant."
            raise fault(cell, f"has a bare array in {name}. {remedy}")
        if isinstance(leaf, nnx.Variable) and (dtype := jnp.result_type(leaf.get_value())) != jnp.float32:
            raise fault(cell, f"keeps {name} as {dtype}. Parameters and constants must be float32.")


def _check_step(built: Cell, inputs: int, rows: tuple[int, ...], remedy: str) -> None:
    """Trace one step on arrays with the leading axes `rows`."""
    cell, hidden = type(built), built.hidden

    def like(*shape: int, dtype: Any = jnp.float32) -> Any:
        return jax.ShapeDtypeStruct((*rows, *shape), dtype)

    start = _trace(built, "initial_state", lambda one: one.initial_state(BATCH), remedy=remedy)
    _check_entries(cell, "initial_state", start)
    shapes = [(hidden,), *(entry.shape[1:] for entry in start[1:])]
    _check_state(cell, "initial_state", start, [(BATCH, *shape) for shape in shapes], remedy)
    if start[0].dtype != jnp.float32 or any(one.dtype not in (jnp.float32, jnp.complex64) for one in start):
        problem = f"starts from a state of {', '.join(str(one.dtype) for one in start)}."
        raise fault(cell, f"{problem} The output must be float32, and the rest float32 or complex64.")

    sizes = (
        f"Here x is {inputs} wide, hidden = {hidden} and blocks = {cell.blocks}. Check W and initial_bias."
    )
    xw = _trace(built, "project", cell.project, like(inputs), remedy=remedy or sizes)
    hw = _trace(built, "recur", cell.recur, like(hidden), remedy=remedy)
    for method, result in (("project", xw), ("recur", hw)):
        if not isinstance(result, jax.ShapeDtypeStruct) or result.shape[:-1] != rows:
            raise fault(cell, f"must return one array from {method}, a row for each row. {LEADING_AXES}")

    if len(rows) > 1 and not isinstance(built, LinearCell):
        return  # no other cell's step is given several positions at once

    widths = (
        f"With hidden = {hidden} and blocks = {cell.blocks}, xw is {xw.shape[-1]} wide and hw is "
        f"{hw.shape[-1]}. `blocks` must be the number of parts that they are split into, along axis=-1."
    )
    before = tuple(like(*one.shape[1:], dtype=one.dtype) for one in start)
    after = _trace(built, "step", cell.step, before, xw, hw, remedy=remedy or widths)
    _check_entries(cell, "step", after)
    _check_state(cell, "step", after, [entry.shape for entry in before], remedy or widths)
    for name, old, new in zip(cell.states, before, after, strict=True):
        if new.dtype != old.dtype:
            problem = f"turns the state {name!r} from {old.dtype} into {new.dtype} in step."
            raise fault(cell, f"{problem} A state must keep the dtype that initial_state gave it. {remedy}")


def _check_entries(cell: type[Cell], method: str, state: State) -> None:
    if not isinstance(state, tuple):
        found = "a bare array" if isinstance(state, jax.ShapeDtypeStruct) else type(state).__name__
        raise fault(cell, f"returns {found} from {method}. Return a tuple, such as (h,) with its comma.")
    if len(state) != len(cell.states):
        problem = f"has states = {cell.states!r}, but {method} returns {len(state)}."
        raise fault(cell, f"{problem} Name each array of the state in `states`, the output first.")
    for name, entry in zip(cell.states, state, strict=True):
        if not isinstance(entry, jax.ShapeDtypeStruct):
            raise fault(cell, f"gives {name!r} as {type(entry).__name__} in {method}. Return an array.")


def _check_state(
    cell: type[Cell], method: str, state: State, shapes: list[tuple[int, ...]], remedy: str
) -> None:
    for name, entry, shape in zip(cell.states, state, shapes, strict=True):
        if entry.shape != shape:
            raise fault(cell, f"gives {name!r} the shape {entry.shape} in {method}, not {shape}. {remedy}")


def _trace(built: Cell, name: str, method: Callable[..., Any], *arguments: Any, remedy: str) -> Any:
    """The shapes that `method` returns, once it has shown itself to be a pure function."""
    cell = type(built)

    def call(one: Cell, *arguments: Any) -> Any:
        before = jax.tree.flatten(one)  # held, so that no new array can take an old one's id
        result = method(one, *arguments)
        after = jax.tree.flatten(one)
        if (before[1], *map(id, before[0])) != (after[1], *map(id, after[0])):
            raise fault(cell, f"assigns to its own attributes in {name}. {NO_MUTATION}")
        return result

    def trace() -> tuple[tuple[str, list[bytes]], Any]:
        # A new function each time, or JAX would hand back the first trace.
        program, shapes = jax.make_jaxpr(lambda *given: call(*given), return_shape=True)(built, *arguments)
        return (str(program), [np.asarray(constant).tobytes() for constant in program.consts]), shapes

    with blame(cell, f"fails in {name}", remedy):
        program, shapes = trace()
        if trace()[0] != program:
            raise fault(cell, f"computes something else each time {name} is called. {NO_RANDOMNESS}")
    return shapes
