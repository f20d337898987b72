"""A network run over many encoded texts, with the results in the order of the texts."""

import collections
import functools
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax.sharding import Mesh, NamedSharding
from jaxtyping import Array, Float

from seqlabel.batching.packing import Rows, check_ids
from seqlabel.batching.plans import BLOCKS, block_size, prediction_batches
from seqlabel.nn.arrays import Lookup, Tokens
from seqlabel.nn.blueprint import Blueprint, Weights
from seqlabel.nn.compiling import compiled
from seqlabel.nn.cores import devices_up_to
from seqlabel.nn.engines import engine_name
from seqlabel.nn.wrappers import Projected
from seqlabel.text.encoded import Encoded

IN_FLIGHT = 2  # batches that the device may be behind the host


def run_network(
    blueprint: Blueprint, weights: Weights, texts: Encoded, pooled: bool = False
) -> Float[np.ndarray, "texts _"]:
    """The logits of each text, or its pooled vector."""
    check_ids(texts, blueprint.vocabulary)
    results = np.empty((len(texts), blueprint.pooled_width if pooled else blueprint.outputs), np.float32)
    pending: collections.deque[tuple[Rows, Array]] = collections.deque()

    def collect(leave: int) -> None:
        while len(pending) > leave:
            rows, outputs = pending.popleft()
            results[rows] = np.asarray(outputs)[: len(rows)]

    vocabulary = blueprint.vocabulary if texts.pieces is None else math.inf
    copies: dict[Mesh, Weights] = {}
    for rows, tokens, _ in prediction_batches(texts, vocabulary):
        if mesh := _cores_for(blueprint, tokens):
            if mesh not in copies:
                copies[mesh] = jax.device_put(jax.device_get(weights), NamedSharding(mesh, jax.P()))
            pending.append((rows, _split_forward(blueprint, pooled, mesh, copies[mesh], tokens)))
        else:
            pending.append((rows, _forward(blueprint, pooled, weights, tokens)))
        collect(leave=IN_FLIGHT)
    collect(leave=0)
    return results


def _cores_for(blueprint: Blueprint, tokens: Tokens) -> Mesh | None:
    """The CPU cores among which to deal out the batch's blocks, if it has several."""
    time, size = tokens.ids.shape
    if size <= block_size(time) or jax.default_backend() != "cpu":
        return None
    devices = [device for device in devices_up_to(BLOCKS) if device.process_index == jax.process_index()]
    lanes = 1 << min(len(devices), size // block_size(time)).bit_length() - 1
    return Mesh(devices[:lanes], "lanes") if lanes > 1 else None


@functools.partial(compiled, split=True, static_argnums=(0, 1, 2))
def _split_forward(
    blueprint: Blueprint, pooled: bool, mesh: Mesh, weights: Weights, tokens: Tokens
) -> Float[Array, "batch _"]:
    """The texts are sorted by length, so the cores take them in turn, and finish together."""

    def run_lane(weights: Weights, tokens: Tokens) -> Array:
        own = Tokens(tokens.words, tokens.ids[..., 0], tokens.lengths[..., 0])
        return _outputs(blueprint, pooled, weights, own)[:, None]

    time, size = tokens.ids.shape
    dealt = Tokens(tokens.words, tokens.ids.reshape(time, -1, mesh.size), tokens.lengths.reshape(-1, mesh.size))
    by_lane: Any = Tokens(jax.P(), jax.P(None, None, "lanes"), jax.P(None, "lanes"))
    run = jax.shard_map(
        run_lane, mesh=mesh, in_specs=(jax.P(), by_lane), out_specs=jax.P(None, "lanes"), check_vma=False
    )
    return run(weights, dealt).reshape(size, -1)


def _outputs(blueprint: Blueprint, pooled: bool, weights: Weights, tokens: Tokens) -> Float[Array, "batch _"]:
    network, (time, size) = blueprint.assemble(weights), tokens.ids.shape
    table, block = network.embedding(tokens).table, min(size, block_size(time))
    if size > block and blueprint.settings.network == "recurrent" and _is_tuned(blueprint):
        first = network.encoder.layers[0]  # its input product is made once for all the blocks
        first.cells = nnx.List(Projected(cell, cell.project(table)) for cell in first.cells)

    def run_block(texts: tuple[Array, Array]) -> Array:
        vectors = network.pool(Lookup(table, texts[0].T), texts[1].T)
        return vectors if pooled else network.head(vectors)

    blocks = tuple(jnp.reshape(array.T, (-1, block, time)) for array in (tokens.ids, tokens.mask))
    return jax.lax.map(run_block, blocks).reshape(size, -1)


_forward = compiled(_outputs, static_argnums=(0, 1))


def _is_tuned(blueprint: Blueprint) -> bool:
    return engine_name(blueprint.settings, blueprint.cell) == "tuned"


def probabilities_of(logits: Float[np.ndarray, "texts _"], multi_label: bool) -> Float[np.ndarray, "texts _"]:
    """A column for each class. The single logit of a binary model is that of the second class."""
    logits = logits.astype(np.float64)
    if multi_label:
        return np.exp(-np.logaddexp(0, -logits))
    if logits.shape[1] == 1:
        logits = np.concatenate([np.zeros_like(logits), logits], axis=1)
    odds = np.exp(logits - logits.max(axis=1, keepdims=True))
    return odds / odds.sum(axis=1, keepdims=True)
