"""A network run over many encoded texts, with the results in the order of the texts."""

import collections
import functools

import numpy as np
from jaxtyping import Array, Float

from seqlabel.batching.packing import Rows, check_ids
from seqlabel.batching.plans import prediction_batches
from seqlabel.nn.arrays import Tokens
from seqlabel.nn.blueprint import Blueprint, Weights
from seqlabel.nn.compiling import compiled
from seqlabel.text.encoded import Encoded

IN_FLIGHT = 4  # batches that the device may be behind the host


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

    for rows, tokens, _ in prediction_batches(texts):
        pending.append((rows, _forward(blueprint, pooled, weights, tokens)))
        collect(leave=IN_FLIGHT)
    collect(leave=0)
    return results


@functools.partial(compiled, static_argnums=(0, 1))
def _forward(blueprint: Blueprint, pooled: bool, weights: Weights, tokens: Tokens) -> Float[Array, "batch _"]:
    network = blueprint.assemble(weights)
    return network.pool(network.embedding(tokens), tokens.mask) if pooled else network(tokens)


def probabilities_of(logits: Float[np.ndarray, "texts _"], multi_label: bool) -> Float[np.ndarray, "texts _"]:
    """A column for each class. The single logit of a binary model is that of the second class."""
    logits = logits.astype(np.float64)
    if multi_label:
        return np.exp(-np.logaddexp(0, -logits))
    if logits.shape[1] == 1:
        logits = np.concatenate([np.zeros_like(logits), logits], axis=1)
    odds = np.exp(logits - logits.max(axis=1, keepdims=True))
    return odds / odds.sum(axis=1, keepdims=True)
