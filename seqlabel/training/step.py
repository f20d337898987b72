"""One step of training: the loss, its gradient, and the update."""

import dataclasses
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from flax import nnx
from jaxtyping import Array, PRNGKeyArray, Scalar

from seqlabel.config.training import StepSettings
from seqlabel.model_spec import ModelSpec, Weights
from seqlabel.nn.arrays import materialize
from seqlabel.training.adversarial import with_adversary
from seqlabel.training.loss import Batch, count_correct, cross_entropy
from seqlabel.training.optimizer import make_optimizer


class Totals(NamedTuple):
    """Sums over the epoch so far. They stay on the device, so that no step waits for the host."""

    loss: Scalar
    correct: Scalar
    rows: Scalar


class TrainState(NamedTuple):
    weights: Weights
    optimizer: optax.OptState
    steps: Scalar
    totals: Totals
    diverged_at: Scalar  # the first step whose loss was not finite, or 0


@dataclasses.dataclass(frozen=True)
class Step:
    spec: ModelSpec
    settings: StepSettings
    total_steps: int  # for the schedule

    def start(self, weights: Weights) -> TrainState:
        optimizer = make_optimizer(self.settings, self.total_steps).init(weights)
        return TrainState(weights, optimizer, jnp.int32(0), no_totals(), jnp.int32(0))

    def __call__(self, state: TrainState, frozen: Weights, batch: Batch, key: PRNGKeyArray) -> TrainState:
        steps, mask = state.steps + 1, batch.tokens.mask

        def loss_of(weights: Weights, nudge: Array | None = None) -> tuple[Scalar, Array]:
            network = self.spec.assemble(weights | frozen)
            rngs = nnx.Rngs(jax.random.fold_in(key, steps))
            logits = network(batch.tokens, mask, rngs, nudge)
            return cross_entropy(logits, batch, self.settings.label_smoothing), logits

        if (size := self.settings.adversarial) and self.spec.settings.network == "recurrent":
            clean = materialize(self.spec.assemble(state.weights | frozen).embedding(batch.tokens))
            (loss, logits), gradient = with_adversary(loss_of, state.weights, clean, mask, size)
        else:
            (loss, logits), gradient = jax.value_and_grad(loss_of, has_aux=True)(state.weights)
        rule = make_optimizer(self.settings, self.total_steps)
        updates, optimizer = rule.update(gradient, state.optimizer, state.weights)

        rows = batch.real.sum()
        totals = jax.tree.map(jnp.add, state.totals, Totals(loss * rows, count_correct(logits, batch), rows))
        diverged_at = jnp.where((state.diverged_at == 0) & ~jnp.isfinite(loss), steps, state.diverged_at)
        return TrainState(optax.apply_updates(state.weights, updates), optimizer, steps, totals, diverged_at)


def no_totals() -> Totals:
    return Totals(jnp.float32(0), jnp.int32(0), jnp.int32(0))
