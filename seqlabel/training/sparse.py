"""A step that touches only the embedding rows of its own batch, with the result of one that sweeps them all.

Without momentum, a row that has no gradient does not move. Only its mean squared gradient decays, and that
can be made up when the row is next used.
"""

from collections.abc import Callable

import jax
from jaxtyping import Array, Int, PRNGKeyArray, PyTree

from seqlabel.model_spec import TABLE, Weights
from seqlabel.training.loss import Batch
from seqlabel.training.step import Step, TrainState

LastUse = Int[Array, " vocabulary"]  # the step that last updated each row


def sparse_step(
    step: Step, state: TrainState, last_use: LastUse, frozen: Weights, batch: Batch, key: PRNGKeyArray
) -> tuple[TrainState, LastUse]:
    rows = batch.table_rows  # filled up with the padding's row, whose gradient is zero
    small = map_tables(lambda table: table[rows], state)
    missed_decay = step.settings.beta2 ** (state.steps - last_use[rows])[:, None]
    small = small._replace(optimizer=map_tables(lambda mean: mean * missed_decay, small.optimizer))
    small = step(small, frozen, batch, key)
    state = map_tables(lambda new, table: table.at[rows].set(new), small, state)
    return state, last_use.at[rows].set(state.steps)


def map_tables(function: Callable[..., Array], tree: PyTree, *others: PyTree) -> PyTree:
    """`tree` with `function` applied to the embedding table and to the optimizer's arrays for it."""

    def apply(path: tuple[object, ...], leaf: Array, *rest: Array) -> Array:
        return function(leaf, *rest) if path[-1] == jax.tree_util.DictKey(TABLE) else leaf

    return jax.tree.map_with_path(apply, tree, *others)
