"""Several steps in one call, because each call pays for its dispatch and, on a CPU, for mapping buffers."""

import dataclasses

import jax
import jax.numpy as jnp
from jaxtyping import PyTree, Scalar

from seqlabel.training.sparse import map_tables
from seqlabel.training.step import Batch, Metrics, TrainState
from seqlabel.training.wrapper import Wrapper

STEPS_PER_CALL = 8

# Batches of one shape along a new first axis of size STEPS_PER_CALL. Empty ones, all zeros, pad the end.
MultiStepBatch = Batch


@dataclasses.dataclass(frozen=True)
class MultiStep(Wrapper):
    """Takes a step on each batch of a `MultiStepBatch`. Each metric is a vector, 0 for an empty batch."""

    metric_names: tuple[str, ...]
    # A GPU waits for the host at each turn of a loop whose length is not compiled in. There the loop also
    # runs over the empty batches, and `step` must contain a `SkipEmpty`.
    has_fixed_length: bool
    # In a dense update, each device updates only its shard of the embedding table.
    shards_tables: bool

    def __call__(self, state: TrainState, batch: MultiStepBatch) -> tuple[TrainState, Metrics]:
        def take_step(number: Scalar, carry: PyTree) -> PyTree:
            state, metrics = self.step(carry[0], jax.tree.map(lambda stacked: stacked[number], batch))
            so_far = {name: values.at[number].set(metrics[name]) for name, values in carry[1].items()}
            return self._with_tables(jax.P("batch"), state), so_far

        count = batch.loss_weights.reshape(STEPS_PER_CALL, -1).any(axis=1).sum()
        metrics = {name: jnp.zeros(STEPS_PER_CALL) for name in ("loss", "rows", "tokens", *self.metric_names)}
        start = self._with_tables(jax.P("batch"), state), metrics
        state, metrics = jax.lax.fori_loop(
            0, STEPS_PER_CALL if self.has_fixed_length else count, take_step, start
        )
        return self._with_tables(jax.P(), state), metrics

    def _with_tables(self, partition: jax.P, state: TrainState) -> TrainState:
        if not self.shards_tables:
            return state
        weights, optimizer = map_tables(
            lambda table: jax.lax.with_sharding_constraint(table, partition), (state.weights, state.optimizer)
        )
        return state._replace(weights=weights, optimizer=optimizer)


@dataclasses.dataclass(frozen=True)
class SkipEmpty(Wrapper):
    """Discards a step on an empty batch, without a branch."""

    def __call__(self, state: TrainState, batch: Batch) -> tuple[TrainState, Metrics]:
        new, metrics = self.step(state, batch)
        kept = jax.tree.map(lambda a, b: a if a is b else jnp.where(metrics["rows"] > 0, a, b), new, state)
        return kept, metrics
