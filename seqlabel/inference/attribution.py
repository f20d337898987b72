"""How much each token pushed a prediction, by integrated gradients (Sundararajan et al., 2017).

The text fades in from zero vectors. A token's weight is its part in the change of the class's log-odds
on the way, so the weights add up to about that change. The cost is linear in the length.
"""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from seqlabel.batching.packing import Shape, pack
from seqlabel.model_spec import ModelSpec, Weights
from seqlabel.nn.arrays import Mask, Tokens
from seqlabel.nn.compiling import Compiled
from seqlabel.objectives import Objective
from seqlabel.text.encoded import Encoded

POINTS = 16  # on the way from zero to the text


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

    midpoints = (jnp.arange(POINTS) + 0.5) / POINTS
    return jax.grad(log_odds)(jnp.broadcast_to(midpoints, tokens.ids.shape)).sum(axis=1)
