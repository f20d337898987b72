"""A step made of another step. Each wrapper adds one thing to the plain step, from outside."""

import abc
import dataclasses

from jaxtyping import Scalar

from seqlabel.model_spec import Weights
from seqlabel.training.step import Batch, Metrics, Step, TrainState


@dataclasses.dataclass(frozen=True)
class Wrapper(abc.ABC):
    step: "Step | Wrapper"

    def start(self, weights: Weights, frozen: Weights, seed: Scalar) -> TrainState:
        state = self.step.start(weights, frozen, seed)
        return state._replace(extras=state.extras | self.first_extras(weights))

    def first_extras(self, weights: Weights) -> dict:
        """What this wrapper keeps from one step to the next. Checkpoints store it under these names."""
        return {}

    @abc.abstractmethod
    def __call__(self, state: TrainState, batch: Batch) -> tuple[TrainState, Metrics]: ...
