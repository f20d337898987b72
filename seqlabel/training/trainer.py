"""The arrays of a training in progress, and the compiled programs that change them."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import PyTree

from seqlabel.errors import DivergedError
from seqlabel.model_spec import TABLE, Weights
from seqlabel.nn.compiling import GENERATOR, compiled, random_key
from seqlabel.training.devices import Devices, local
from seqlabel.training.loss import Batch
from seqlabel.training.sparse import LastUse, map_tables, sparse_step
from seqlabel.training.step import Step, TrainState, no_totals

# Steps in one call of the device. A call pays for its dispatch and, on a CPU, for mapping its buffers anew.
STACK = 8
# A step that sweeps the whole embedding table leaves each device only its share of the rows to update.
SHARED_OUT = jax.P("batch")


class Stack(NamedTuple):
    batches: Batch  # of one shape, along a new first axis of size STACK
    size: np.int32  # how many of them are real


class Trainer:
    def __init__(self, step: Step, weights: Weights, seed: int, devices: Devices) -> None:
        self.step, self.devices = step, devices
        frozen = step.spec.frozen
        self.frozen = devices.replicate({name: weights[name] for name in frozen})
        self.key = devices.replicate(np.asarray(jax.random.key_data(random_key(seed))))
        trainable = {name: value for name, value in weights.items() if name not in frozen}
        self.state, self.last_use, self.average, self.best = _start(step, devices.replicate(trainable))

    def learn(self, stack: Stack) -> None:
        """Start a step on each batch, without waiting for the results."""
        arguments = self.step, self.state, self.last_use, self.frozen, stack, self.key
        if len(self.devices.all) == 1:
            self.state, self.last_use = train_steps(*arguments)
        else:
            with jax.set_mesh(self.devices.mesh):
                self.state, self.last_use = _split_steps(*arguments)
        if self.step.settings.average:  # once for the stack, because it sweeps the whole embedding table
            self.average = _averaged(self.step.settings.average, self.average, self.state, stack.size)

    @property
    def model(self) -> Weights:
        """The weights to validate, on this process's first device."""
        return local((self.average or self.state.weights) | self.frozen)

    @property
    def best_model(self) -> Weights:
        return local(self.best | self.frozen)

    def keep_as_best(self) -> None:
        self.best = _copy(self.average or self.state.weights)

    def check_finite(self) -> None:
        """Wait for the device, and stop if a loss was not finite."""
        if step := int(self.state.diverged_at):
            raise DivergedError(
                f"The loss stopped being finite at step {step:,}. Try a lower --learning-rate or --clip 1."
            )

    def take_totals(self) -> dict[str, float]:
        """The epoch's training loss and accuracy. The sums start again."""
        loss, correct, rows = map(float, self.state.totals)
        self.state = self.state._replace(totals=self.devices.replicate(no_totals()))
        return {"loss": loss / rows, "accuracy": correct / rows}

    def arrays(self) -> dict[str, PyTree]:
        """What a checkpoint holds. Parameters are apart from the rest, so they can be read alone."""
        rest = {_name(path): leaf for path, leaf in jax.tree.leaves_with_path(self._rest())}
        return {"best": self.best, "latest": self.state.weights, "optimizer": rest}

    def restore(self, arrays: dict[str, PyTree]) -> None:
        rest = jax.tree.map_with_path(lambda path, _: arrays["optimizer"][_name(path)], self._rest())
        self.state, self.best = rest["state"]._replace(weights=arrays["latest"]), arrays["best"]
        self.last_use, self.average = rest["last_use"], rest["average"]

    def _rest(self) -> dict[str, PyTree]:
        return {"state": self.state._replace(weights={}), "last_use": self.last_use, "average": self.average}


def _name(path: jax.tree_util.KeyPath) -> str:
    return jax.tree_util.keystr(path, simple=True, separator=".")


def is_sparse(step: Step) -> bool:
    spec, settings = step.spec, step.settings
    has_no_momentum = settings.sparse_updates or settings.optimizer == "rmsprop"
    return has_no_momentum and TABLE in spec.shapes and TABLE not in spec.frozen


def step_program(
    step: Step, state: TrainState, last_use: LastUse | None, frozen: Weights, stack: Stack, key: jax.Array
) -> tuple[TrainState, LastUse | None]:
    key = jax.random.wrap_key_data(key, impl=GENERATOR)

    def batch(number: jax.Array) -> Batch:
        return jax.tree.map(lambda stacked: stacked[number], stack.batches)

    def take_sparse_step(number: jax.Array, carry: PyTree) -> PyTree:
        return sparse_step(step, carry[0], carry[1], frozen, batch(number), key)

    def take_step(number: jax.Array, state: TrainState) -> TrainState:
        return _with_tables(SHARED_OUT, step(state, frozen, batch(number), key))

    if last_use is not None:
        return jax.lax.fori_loop(0, stack.size, take_sparse_step, (state, last_use))
    state = jax.lax.fori_loop(0, stack.size, take_step, _with_tables(SHARED_OUT, state))
    return _with_tables(jax.P(), state), None


def _with_tables(parts: jax.P, state: TrainState) -> TrainState:
    if jax.sharding.get_abstract_mesh().empty:
        return state
    return map_tables(lambda table: jax.lax.with_sharding_constraint(table, parts), state)


train_steps = compiled(step_program, static_argnums=0, donate_argnums=(1, 2))
_split_steps = compiled(step_program, split=True, static_argnums=0, donate_argnums=(1, 2))


@functools.partial(jax.jit, static_argnums=0)
def _start(step: Step, weights: Weights) -> tuple[TrainState, LastUse | None, Weights, Weights]:
    """The first state, each word's last use, the moving average and the best weights."""
    last_use = jnp.zeros(step.spec.vocabulary, jnp.int32) if is_sparse(step) else None
    average = _copy(weights) if step.settings.average else {}
    return step.start(_copy(weights)), last_use, average, _copy(weights)


@jax.jit
def _copy(weights: Weights) -> Weights:
    """A step overwrites its input, so what must outlive it needs memory of its own."""
    return jax.tree.map(jnp.copy, weights)


@functools.partial(compiled, static_argnums=0, donate_argnums=1)
def _averaged(decay: float, average: Weights, state: TrainState, steps: np.int32) -> Weights:
    # Early on the memory is short, so that the random initial weights are soon forgotten.
    kept = jnp.minimum(decay, state.steps / (state.steps + 9)) ** steps
    return optax.incremental_update(state.weights, average, 1 - kept)
