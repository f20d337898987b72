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
from seqlabel.nn.arrays import Tokens
from seqlabel.nn.compiling import compiled
from seqlabel.text.encoded import Encoded

POINTS = 16  # on the way from zero to the text


def token_weights(
    spec: ModelSpec, weights: Weights, texts: Encoded, classes: np.ndarray, multi_label: bool
) -> list[Float[np.ndarray, " _"]]:
    """For each text, the push of each of its tokens towards that text's entry of `classes`."""
    time = max(64, 1 << int(texts.lengths.max(initial=1) - 1).bit_length())
    results = []
    for row, target in enumerate(classes):
        (copies,) = pack(texts, np.full(POINTS, row), [Shape(time, POINTS, time + 1)])
        pushes = _integrate(spec, multi_label, weights, copies.tokens, np.int32(target))
        results.append(np.asarray(pushes)[: texts.lengths[row]])
    return results


@functools.partial(compiled, static_argnums=(0, 1))
def _integrate(
    spec: ModelSpec, multi_label: bool, weights: Weights, tokens: Tokens, target: Array
) -> Float[Array, " time"]:
    def log_odds(strength: Float[Array, "time batch"]) -> Array:
        logits = spec.assemble(weights).faded(tokens, tokens.mask, strength)
        if multi_label:
            return logits[:, target].mean()
        if spec.outputs == 1:
            return (2 * target - 1) * logits.mean()
        rest = jax.nn.logsumexp(logits, axis=1, where=jnp.arange(spec.outputs) != target)
        return (logits[:, target] - rest).mean()

    midpoints = (jnp.arange(POINTS) + 0.5) / POINTS
    return jax.grad(log_odds)(jnp.broadcast_to(midpoints, tokens.ids.shape)).sum(axis=1)
