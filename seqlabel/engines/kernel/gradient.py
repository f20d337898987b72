"""The `jax.custom_vjp` that pairs each direction's forward kernel with its backward one."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.custom_derivatives import SymbolicZero, custom_vjp_primal_tree_values
from jaxtyping import Array, Float, Int

from seqlabel.engines.kernel.calls import Arrays, Kernels, Operands, Plan, Wanted

Texts = Int[Array, "2 batch"]
Results = tuple[Float[Array, "time batch width"], list[Float[Array, "batch state"]]]


@functools.partial(jax.custom_vjp, nondiff_argnums=(0, 1))
def run(plan: Plan, kernels: tuple[Kernels, ...], texts: Texts, directions: list[Operands]) -> Results:
    """The outputs of all directions side by side, and each one's last state."""
    return _forward(plan, kernels, texts, directions, save=False)[0]


def _forward(
    plan: Plan, kernels: tuple[Kernels, ...], texts: Texts, directions: list[Operands], save: bool
) -> tuple[Results, list[Arrays]]:
    outputs: Any = None
    lasts, saved, kept = [], [], "checkpoints" if plan.recompute else "tape"
    for i, operands in enumerate(directions):
        given = {"texts": texts, "reverse": np.array([i], np.int32)}
        results = kernels[i].forward(plan, given, operands, save, into=outputs)
        outputs = results["outputs"]
        lasts.append(results["last"])
        saved.append(given | {kept: results[kept]})
    return (outputs, lasts), saved


def _run_and_save(plan: Plan, kernels: tuple[Kernels, ...], *primals: Any) -> tuple[Results, Any]:
    wanted = [Wanted(tuple(w.perturbed for w in one.weights), one.x.perturbed) for one in primals[1]]
    texts, directions = custom_vjp_primal_tree_values(primals)
    results, saved = _forward(plan, kernels, texts, directions, save=True)
    return results, (directions, saved, wanted)


def _backward(plan: Plan, kernels: tuple[Kernels, ...], residuals: Any, cotangents: Any) -> tuple[None, Any]:
    (directions, saved, wanted), (d_outputs, d_lasts) = residuals, cotangents
    if isinstance(d_outputs, SymbolicZero):
        d_outputs = jnp.zeros((1, 1, d_outputs.shape[-1]), jnp.float32)
    gradients = []
    for i, d_last in enumerate(d_lasts):
        d_last = jnp.zeros(d_last.shape, jnp.float32) if isinstance(d_last, SymbolicZero) else d_last
        given = saved[i] | {"d_outputs": d_outputs, "d_last": d_last}
        gradients.append(kernels[i].backward(plan, given, directions[i], wanted[i]))
    return None, gradients


run.defvjp(_run_and_save, _backward, symbolic_zeros=True)
