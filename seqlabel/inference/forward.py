"""A network run over many encoded texts, with the results in the order of the texts."""

import collections
import math

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from seqlabel.batching.packing import Rows, check_ids
from seqlabel.batching.plans import block_size, prediction_batches
from seqlabel.inference.sharded import Lanes
from seqlabel.model_spec import ModelSpec, Weights
from seqlabel.nn.arrays import Lookup, Tokens
from seqlabel.nn.compiling import compiled
from seqlabel.text.encoded import Encoded

IN_FLIGHT = 2  # batches that the device may be behind the host


def run_network(
    spec: ModelSpec, weights: Weights, texts: Encoded, pooled: bool = False
) -> Float[np.ndarray, "texts _"]:
    """The logits of each text, or its pooled vector."""
    check_ids(texts, spec.vocabulary)
    results = np.empty((len(texts), spec.pooled_width if pooled else spec.outputs), np.float32)
    pending: collections.deque[tuple[Rows, Array]] = collections.deque()

    def collect(leave: int) -> None:
        while len(pending) > leave:
            rows, outputs = pending.popleft()
            results[rows] = np.asarray(outputs).reshape(-1, results.shape[1])[: len(rows)]

    vocabulary = spec.vocabulary if texts.pieces is None else math.inf
    lanes = None
    for rows, tokens, _ in prediction_batches(texts, vocabulary):
        time, size = tokens.ids.shape
        if size > block_size(time) and (lanes := lanes or Lanes.for_weights(weights)):
            pending.append((rows, lanes.run(_outputs, (spec, pooled), tokens)))
        else:
            pending.append((rows, _forward(spec, pooled, weights, tokens)))
        collect(leave=IN_FLIGHT)
    collect(leave=0)
    return results


def _outputs(spec: ModelSpec, pooled: bool, weights: Weights, tokens: Tokens) -> Float[Array, "batch _"]:
    network, (time, size) = spec.assemble(weights), tokens.ids.shape
    words, block = network.embedding(tokens), min(size, block_size(time))
    assert isinstance(words, Lookup)
    if size > block and spec.settings.network == "recurrent":
        words = network.encoder.project(words)  # once for all the blocks

    def run_block(texts: tuple[Array, Array]) -> Array:
        return (network.features if pooled else network)(words._replace(ids=texts[0].T), texts[1].T)

    blocks = tuple(jnp.reshape(array.T, (-1, block, time)) for array in (tokens.ids, tokens.mask))
    return jax.lax.map(run_block, blocks).reshape(size, -1)


_forward = compiled(_outputs, static_argnums=(0, 1))


def probabilities_of(logits: Float[np.ndarray, "texts _"], multi_label: bool) -> Float[np.ndarray, "texts _"]:
    """A column for each class. The single logit of a binary model is that of the second class."""
    logits = logits.astype(np.float64)
    if multi_label:
        return np.exp(-np.logaddexp(0, -logits))
    if logits.shape[1] == 1:
        logits = np.concatenate([np.zeros_like(logits), logits], axis=1)
    odds = np.exp(logits - logits.max(axis=1, keepdims=True))
    return odds / odds.sum(axis=1, keepdims=True)
