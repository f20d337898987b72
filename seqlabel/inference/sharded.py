"""A large batch to predict, dealt out to the CPU's cores. Each has the weights and its own texts."""

import functools
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import jax
from jax.sharding import Mesh, NamedSharding
from jaxtyping import Array, Float

from seqlabel.model_spec import Weights
from seqlabel.nn.arrays import Tokens
from seqlabel.nn.compiling import compiled
from seqlabel.nn.cores import devices_up_to

MAX_LANES = 8  # each works out the batch's words for itself, so more would mostly cost memory

Results = Float[Array, "*batch _"]


class Lanes(NamedTuple):
    mesh: Mesh
    weights: Weights

    @staticmethod
    def for_weights(weights: Weights) -> "Lanes | None":
        """None on an accelerator, or on a single core."""
        cores = [core for core in devices_up_to(MAX_LANES) if core.process_index == jax.process_index()]
        if len(cores) == 1 or cores[0].platform != "cpu":
            return None
        count = 2 ** (min(len(cores), MAX_LANES).bit_length() - 1)  # as a batch has of blocks
        mesh = Mesh(cores[:count], "lanes")
        return Lanes(mesh, jax.device_put(jax.device_get(weights), NamedSharding(mesh, jax.P())))

    def run(self, function: Callable[..., Results], fixed: tuple[Hashable, ...], tokens: Tokens) -> Results:
        """What `function(*fixed, weights, tokens)` gives, with the batch as (turn, lane)."""
        return _run(function, fixed, self.mesh, self.weights, tokens)


@functools.partial(compiled, split=True, static_argnums=(0, 1, 2))
def _run(
    function: Callable[..., Results],
    fixed: tuple[Hashable, ...],
    mesh: Mesh,
    weights: Weights,
    tokens: Tokens,
) -> Results:
    def run_lane(weights: Weights, words: Any, ids: Any, lengths: Any) -> Array:
        return function(*fixed, weights, Tokens(words, ids[..., 0], lengths[..., 0]))[:, None]

    whole, by_lane, by_lane_in_time = jax.P(), jax.P(None, "lanes"), jax.P(None, None, "lanes")
    parts = whole, whole, by_lane_in_time, by_lane
    run_lanes = jax.shard_map(run_lane, mesh=mesh, in_specs=parts, out_specs=by_lane, check_vma=False)
    # The texts are sorted by length. Lanes that take them in turn finish together.
    ids, lengths = (array.reshape(*array.shape[:-1], -1, mesh.size) for array in (tokens.ids, tokens.lengths))
    return run_lanes(weights, tokens.words, ids, lengths)
