"""Calls the kernels from JAX: their buffers, and the `jax.custom_vjp` that pairs them."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.custom_derivatives import SymbolicZero, custom_vjp_primal_tree_values
from jaxtyping import Array, Float, Int

from seqlabel.engines.kernel import ffi, jit, matmul
from seqlabel.engines.kernel.loops import CHUNK, KernelWriter
from seqlabel.engines.kernel.program import Deferred, Program, width_of
from seqlabel.engines.kernel.schedule import (
    Multiplication,
    Schedule,
    backward_schedule,
    forward_schedule,
    plan_tape,
    round_up,
)

BLOCK = 32  # texts that go through time together
PENDING = 128  # rows that are added to the weights' gradients at once

Arrays = dict[str, Any]
Shapes = dict[str, tuple[int, ...]]


class Operands(NamedTuple):
    """What one direction reads."""

    weights: list[Array]
    x: Float[Array, "time batch width"] | Float[Array, "words width"]
    first: Float[Array, "batch state"]
    others: dict[str, Array]  # without a gradient: any of ids, zoneout and recurrent_mask


@dataclass(frozen=True)
class Wanted:
    """The gradients that are asked for. It is a pytree without leaves, to pass among the residuals."""

    weights: tuple[bool, ...]
    x: bool


jax.tree_util.register_static(Wanted)


class Plan(NamedTuple):
    kernels: tuple["Kernels", ...]  # for each direction
    time: int
    recompute: bool


class Kernels:
    """The kernels of one program, compiled when they are first called."""

    def __init__(self, program: Program, target: jit.Target) -> None:
        self.program, self.target = program, target
        self.tape = plan_tape(program, target.lanes)
        self.advance = forward_schedule(program, self.tape, target.lanes)
        self.hidden = width_of(program.rows["output"])
        self._names: dict[Any, str] = {}

    def rows(self, batch: int) -> int:
        """Texts in a block, so that the blocks are about equal."""
        blocks = max(-(-batch // BLOCK), 1)
        return max(min(round_up(-(-batch // blocks), matmul.tile_height(self.target)), batch), 1)

    def forward(
        self, plan: Plan, shared: Arrays, operands: Operands, outputs: Array | None, save: bool
    ) -> Arrays:
        """`outputs` holds the other direction's half, if that has run."""
        batch, state = operands.first.shape
        rows, keeps_tape = self.rows(batch), save and not plan.recompute
        arguments = (
            shared | {"first": operands.first} | self.arguments(operands, self.known(operands), self.advance)
        )
        results: Shapes = {
            "outputs": (plan.time, batch, self.hidden * len(plan.kernels)),
            "last": (batch, state),
            "tape": (*((-(-batch // rows), plan.time + 1) if keeps_tape else (1, 2)), rows, self.tape.width),
            "checkpoints": (-(-plan.time // CHUNK) if save and plan.recompute else 0, batch, state),
            "scratch": (rows, self.advance.widths["scratch"]),
        }
        return self.call(None, lambda kernel: kernel.forward(self.advance), arguments, results, outputs)

    def backward(self, plan: Plan, arguments: Arrays, operands: Operands, wanted: Wanted) -> Operands:
        program, lanes, known = self.program, self.target.lanes, self.known(operands)
        sums = [
            value if is_wanted else None
            for value, is_wanted in zip(program.sums, wanted.weights, strict=True)
        ]
        needed = set().union(*(value.placeholders() for value in sums if value))
        totals = [total for total in program.totals if total.value in needed]
        schedule = backward_schedule(program, self.tape, lanes, wanted.x, totals)
        again = forward_schedule(program, self.tape, lanes, outputs=False) if plan.recompute else None
        schedules = [schedule, again] if again else [schedule]
        batch, state = operands.first.shape
        rows = self.rows(batch)
        results: Shapes = {
            "d_first": (batch, state),
            "d_states": (2, rows, state),
            "scratch": (rows, max(one.widths["scratch"] for one in schedules)),
            "pending": ((PENDING if totals else 0) + rows, schedule.widths["pending"]),
        }
        for i, total in enumerate(totals):
            results[f"total{i}"] = (width_of(total.left), round_up(width_of(total.right), lanes))
        if wanted.x:
            results["d_x"] = operands.x.shape
        if again:
            results["tape"] = (1, CHUNK + 1, rows, self.tape.width)
        arguments = arguments | self.arguments(operands, known, *schedules)
        found = self.call(wanted, lambda kernel: kernel.backward(schedule, again), arguments, results)
        known |= {
            total.value: found[f"total{i}"][:, : width_of(total.right)] for i, total in enumerate(totals)
        }
        d_weights: Any = [value.evaluate(known) if value else None for value in sums]
        return Operands(d_weights, found.get("d_x"), found["d_first"], None)  # type: ignore[arg-type]

    def known(self, operands: Operands) -> dict[Deferred, Array]:
        return dict(zip(self.program.weights, operands.weights, strict=True))

    def arguments(self, operands: Operands, known: dict[Deferred, Array], *schedules: Schedule) -> Arrays:
        arguments = {"x": operands.x, **operands.others}
        for i, vector in enumerate(self.program.vectors):
            arguments[f"vector{i}"] = vector.evaluate(known)
        for stage in (stage for schedule in schedules for stage in schedule.stages):
            if isinstance(stage, Multiplication):
                matrix = self.program.matrices[stage.node.detail].evaluate(known)
                arguments[f"matrix{stage.node.detail}"] = matmul.pack(matrix, self.target.lanes)
        return arguments

    def call(
        self,
        variant: Any,
        emit: Callable[[KernelWriter], str],
        arguments: Arrays,
        results: Shapes,
        into: Array | None = None,
    ) -> Arrays:
        """Run the kernel that `emit` writes. Its first result is written into `into`, if that is given."""
        key = (variant, *arguments, *results)
        if key not in self._names:
            axes = {name: array.ndim for name, array in arguments.items()}
            kernel = KernelWriter(
                self.program, self.target.lanes, axes, {name: len(shape) for name, shape in results.items()}
            )
            product = jit.load(matmul.source(self.target), matmul.NAME, self.target)
            self._names[key] = ffi.register(emit(kernel), self.target, imports={matmul.NAME: product})
        shapes = [jax.ShapeDtypeStruct(shape, jnp.float32) for shape in results.values()]
        aliases, extra = ({}, []) if into is None else ({len(arguments): 0}, [into])
        function = jax.ffi.ffi_call(
            self._names[key], shapes, vmap_method="sequential", input_output_aliases=aliases
        )
        return dict(zip(results, function(*arguments.values(), *extra), strict=True))


kernels_for = functools.lru_cache(maxsize=256)(Kernels)
Results = tuple[Float[Array, "time batch width"], list[Float[Array, "batch state"]]]


def _shared(texts: Int[Array, "2 batch"], direction: int) -> Arrays:
    return {"texts": texts, "reverse": np.array([direction], np.int32)}


def _forward(
    plan: Plan, texts: Array, directions: list[Operands], save: bool
) -> tuple[Results, list[Arrays]]:
    outputs: Any = None
    lasts, saved = [], []
    for i, (kernels, operands) in enumerate(zip(plan.kernels, directions, strict=True)):
        results = kernels.forward(plan, _shared(texts, i), operands, outputs, save)
        outputs, kept = results["outputs"], "checkpoints" if plan.recompute else "tape"
        lasts.append(results["last"])
        saved.append({kept: results[kept]})
    return (outputs, lasts), saved


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def run(plan: Plan, texts: Int[Array, "2 batch"], directions: list[Operands]) -> Results:
    """The outputs of all directions side by side, and each one's last state."""
    return _forward(plan, texts, directions, save=False)[0]


def _run_and_save(plan: Plan, *primals: Any) -> tuple[Results, Any]:
    wanted = [
        Wanted(tuple(weight.perturbed for weight in one.weights), one.x.perturbed) for one in primals[1]
    ]
    texts, directions = custom_vjp_primal_tree_values(primals)
    results, saved = _forward(plan, texts, directions, save=True)
    return results, (texts, directions, saved, wanted)


def _backward(plan: Plan, residuals: Any, cotangents: Any) -> tuple[None, list[Operands]]:
    (texts, directions, saved, wanted), (d_outputs, d_lasts) = residuals, cotangents
    if isinstance(d_outputs, SymbolicZero):
        d_outputs = jnp.zeros((1, 1, d_outputs.shape[-1]), jnp.float32)
    gradients = []
    for i, (kernels, d_last) in enumerate(zip(plan.kernels, d_lasts, strict=True)):
        d_last = jnp.zeros(d_last.shape, jnp.float32) if isinstance(d_last, SymbolicZero) else d_last
        arguments = _shared(texts, i) | saved[i] | {"d_outputs": d_outputs, "d_last": d_last}
        gradients.append(kernels.backward(plan, arguments, directions[i], wanted[i]))
    return None, gradients


run.defvjp(_run_and_save, _backward, symbolic_zeros=True)
