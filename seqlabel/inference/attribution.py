"""How much each token or value pushed a prediction, by integrated gradients (Sundararajan et al., 2017).

The text fades in from zero vectors, and a series from zeros in standard units.
 A token's weight is its part in the change of the class's log-odds
on the way, so the weights add up to about that change. The cost is linear in the length.
"""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from seqlabel.batching.packing import Shape, pack
from seqlabel.batching.series import pack_series
from seqlabel.model_spec import ModelSpec, Weights
from seqlabel.nn.arrays import Mask, Tokens
from seqlabel.nn.compiling import Compiled
from seqlabel.objectives import Objective
from seqlabel.series.scaler import Scaled
from seqlabel.text.encoded import Encoded

POINTS = 16  # on the way from zero to the text
SERIES_POINTS = 64  # values of several deviations saturate the gates within a small part of the way


def token_weights(
    spec: ModelSpec, objective: Objective, weights: Weights, texts: Encoded, classes: np.ndarray
) -> list[Float[np.ndarray, " _"]]:
    """For each text, each of its tokens' attribution for that text's entry of `classes`."""
    time = max(64, 1 << int(texts.lengths.max(initial=1) - 1).bit_length())
    results = []
    for row, target in enumerate(classes):
        (copies,) = pack(texts, np.full(POINTS, row), [Shape(time, POINTS, time + 1)])
        attributions = _integrate(spec, objective, weights, copies.inputs, copies.mask, np.int32(target))
        results.append(np.asarray(attributions)[: texts.lengths[row]])
    return results


@functools.partial(Compiled, static=2)
def _integrate(
    spec: ModelSpec, objective: Objective, weights: Weights, tokens: Tokens, mask: Mask, target: Array
) -> Float[Array, " time"]:
    def log_odds(strength: Float[Array, "time batch"]) -> Array:
        return objective.explained(spec.assemble(weights).faded(tokens, mask, strength), target).mean()

    return jax.grad(log_odds)(jnp.broadcast_to(_midpoints(POINTS), tokens.ids.shape)).sum(axis=1)


def value_weights(
    spec: ModelSpec, objective: Objective, weights: Weights, series: Scaled, classes: np.ndarray
) -> list[Float[np.ndarray, "_ width"]]:
    """For each series, the attribution of each of the network's inputs."""
    time = max(16, 1 << int(series.lengths.max(initial=1) - 1).bit_length())
    results = []
    for row, target in enumerate(classes):
        copies = pack_series(series, np.full(SERIES_POINTS, row), time, SERIES_POINTS)
        found = _integrate_values(spec, objective, weights, copies.inputs, copies.mask, np.int32(target))
        results.append(np.asarray(found)[: series.lengths[row]])
    return results


@functools.partial(Compiled, static=2)
def _integrate_values(
    spec: ModelSpec, objective: Objective, weights: Weights, values: Array, mask: Mask, target: Array
) -> Float[Array, "time width"]:
    def explained(faded: Float[Array, "time batch width"]) -> Array:
        return objective.explained(spec.assemble(weights)(faded, mask), target).mean()

    return (values * jax.grad(explained)(values * _midpoints(SERIES_POINTS)[:, None])).sum(axis=1)


def _midpoints(count: int) -> Float[Array, " count"]:
    return (jnp.arange(count) + 0.5) / count
