"""Each engine against the plain scan, for one bidirectional layer's outputs and gradients."""

import functools
import os
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

import seqlabel
from benchmarks.harness import Record, interleave
from seqlabel.engines.select import SCANS, describe_choice


def compare(cells: Sequence[str], width: int, batch: int, length: int, rounds: int) -> dict[str, Record]:
    """By cell and engine: the seconds, and the error against the plain scan with full float32 products."""
    random = np.random.default_rng(0)
    x = jnp.asarray(random.normal(size=(batch, length, width)), jnp.float32)
    lengths = jnp.asarray([length, *random.integers(length // 2, length + 1, batch - 1)])
    with ThreadPoolExecutor(os.cpu_count()) as pool:  # XLA compiles without Python's lock
        started = {cell: _start_compiling(cell, x, lengths, pool) for cell in cells}
    found = {}
    for cell, (weights, auto, programs) in started.items():
        calls = {name: functools.partial(one.result(), weights, x, lengths) for name, one in programs.items()}
        exact = calls.pop("exact")()
        records = interleave({name: functools.partial(_timed, call) for name, call in calls.items()}, rounds)
        for name, call in calls.items():
            records[name]["error"] = _error(call(), exact)
        found[cell] = {"auto": auto, "engines": records}
    return found


def disagreements(found: dict[str, Record]) -> list[str]:
    """The engines that are further from the exact result than rounded products take the plain scan."""
    return [
        f"{name} on {cell}"
        for cell, one in found.items()
        for name, record in one["engines"].items()
        if not record["error"] <= max(1e-3, 5 * one["engines"]["plain"]["error"])
    ]


def _start_compiling(cell: str, x: jax.Array, lengths: jax.Array, pool: ThreadPoolExecutor) -> tuple:
    width = x.shape[-1]

    def build(scan: str) -> Any:
        return seqlabel.RNN(cell, width, width, bidirectional=True, scan=scan, rngs=nnx.Rngs(0))

    def lowered(scan: str) -> Any:
        structure = jax.tree.structure(nnx.eval_shape(lambda: build(scan)))

        def loss(weights: list, x: jax.Array, lengths: jax.Array) -> tuple[jax.Array, jax.Array]:
            outputs, _ = structure.unflatten(weights)(x, lengths)
            return jnp.sin(outputs + 1).sum(), outputs

        return jax.jit(jax.grad(loss, (0, 1), has_aux=True)).lower(weights, x, lengths)

    outline, random = nnx.eval_shape(lambda: build("auto")), np.random.default_rng(0)
    with jax.default_device(jax.devices("cpu")[0]):  # where initializers compile fastest
        weights = jax.device_get(jax.tree.leaves(build("auto")))
    weights = [jnp.asarray(one + random.normal(0, 0.01, one.shape), one.dtype) for one in weights]
    with jax.default_matmul_precision("highest"):
        programs = {"exact": pool.submit(lowered("plain").compile)}
    for scan in SCANS[1:]:
        try:
            programs[scan] = pool.submit(lowered(scan).compile)
        except seqlabel.InputError:  # this engine does not take this cell
            continue
    layer = outline.layers[0]
    return weights, describe_choice("auto", layer.cells[0], layer.job(recompute=False)), programs


def _timed(call: Any) -> Record:
    start = time.perf_counter()
    jax.block_until_ready(call())
    return {"seconds": time.perf_counter() - start}


def _error(found: Any, exact: Any) -> float:
    """The norm of the difference over that of the exact result, for the worst array."""
    pairs = zip(*(jax.device_get(jax.tree.leaves(tree)) for tree in (found, exact)), strict=True)
    return float(np.max([np.linalg.norm(a - b) / (np.linalg.norm(b) + 1e-6) for a, b in pairs]))
