"""How much each token or value pushed a prediction, by integrated gradients (Sundararajan et al., 2017).

A text fades in from zero vectors, and a series from zeros in standard units. An input's weight is its part in
the change of the class's log-odds on the way, so the weights add up to about that change. The cost is linear
in the length.
"""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from seqlabel.batching.packing import Shape, pack, power_of_two
from seqlabel.batching.series import pack_series
from seqlabel.model_spec import ModelSpec, Weights
from seqlabel.nn.arrays import Mask, Tokens, materialize
from seqlabel.nn.compiling import Compiled
from seqlabel.objectives import Objective
from seqlabel.series.scaler import Scaled
from seqlabel.text.encoded import Encoded

POINTS = 16  # on the way from zero to the text
SERIES_POINTS = 64  # values of several deviations saturate the gates within a small part of the way


def attributions(
    spec: ModelSpec, objective: Objective, weights: Weights, rows: Encoded | Scaled, classes: np.ndarray
) -> list[Float[np.ndarray, "_ width"]]:
    """For each row, its inputs' weights for that row's entry of `classes`. A token has one."""
    time = max(16 if isinstance(rows, Scaled) else 64, power_of_two(rows.lengths.max(initial=1)))
    results = []
    for row, target in enumerate(classes):
        if isinstance(rows, Scaled):
            copies = pack_series(rows, np.full(SERIES_POINTS, row), time, SERIES_POINTS)
        else:
            (copies,) = pack(rows, np.full(POINTS, row), [Shape(time, POINTS, time + 1)])
        found = _integrate(spec, objective, weights, copies.inputs, copies.mask, np.int32(target))
        results.append(np.asarray(found)[: rows.lengths[row]])
    return results


@functools.partial(Compiled, static=2)
def _integrate(
    spec: ModelSpec, objective: Objective, weights: Weights, inputs: Tokens | Array, mask: Mask, target: Array
) -> Float[Array, "time width"]:
    network = spec.assemble(weights)

    def explained(strength: Float[Array, "time batch width"]) -> Array:
        if spec.settings.network == "bag":  # it reads no vectors, only whether each feature is present
            outputs = network(inputs, mask * strength[..., 0])
        else:
            outputs = network(materialize(network.embed(inputs)) * strength, mask)
        return objective.explained(outputs, target).mean()

    shape = (*mask.shape, 1) if isinstance(inputs, Tokens) else inputs.shape
    midpoints = (jnp.arange(shape[1]) + 0.5) / shape[1]  # one for each copy of the row
    return jax.grad(explained)(jnp.broadcast_to(midpoints[:, None], shape)).sum(axis=1)
