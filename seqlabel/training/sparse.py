"""A step that touches only the embedding rows of its own batch, with the result of a dense update.

Without momentum, a row that has no gradient does not move. Only its mean squared gradient decays, and that
can be made up when the row is next used.
"""

import dataclasses
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array, PyTree

from seqlabel.model_spec import TABLE, Weights
from seqlabel.training.step import Batch, Metrics, TrainState
from seqlabel.training.wrapper import Wrapper


@dataclasses.dataclass(frozen=True)
class SparseStep(Wrapper):
    """Runs the step on a small table of the batch's rows. The inputs are `SparseTokens`."""

    beta2: float

    def first_extras(self, weights: Weights) -> dict[str, Array]:
        return {"last_use": jnp.zeros(len(weights[TABLE]), jnp.int32)}  # the step that last updated each row

    def __call__(self, state: TrainState, batch: Batch) -> tuple[TrainState, Metrics]:
        tokens, rows = batch.inputs
        last_use = state.extras["last_use"]
        missed_decay = self.beta2 ** (state.steps - last_use[rows])[:, None]
        small = state._replace(
            weights=map_tables(lambda table: table[rows], state.weights),
            optimizer=map_tables(lambda mean: mean[rows] * missed_decay, state.optimizer),
        )
        small, metrics = self.step(small, batch._replace(inputs=tokens))
        weights, optimizer = map_tables(
            lambda new, table: table.at[rows].set(new),
            (small.weights, small.optimizer),
            (state.weights, state.optimizer),
        )
        extras = small.extras | {"last_use": last_use.at[rows].set(small.steps)}
        return small._replace(weights=weights, optimizer=optimizer, extras=extras), metrics


def map_tables(function: Callable[..., Array], tree: PyTree, *others: PyTree) -> PyTree:
    """`tree` with `function` applied to the embedding table and to the optimizer's matrices for it."""

    def apply(path: tuple[object, ...], leaf: Array, *rest: Array) -> Array:
        return function(leaf, *rest) if path[-1] == jax.tree_util.DictKey(TABLE) and leaf.ndim == 2 else leaf

    return jax.tree.map_with_path(apply, tree, *others)
