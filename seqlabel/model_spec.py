"""A network apart from its numbers, so that plain `jax.jit` and `jax.grad` see only a flat dict."""

import dataclasses
import functools
import math

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, PRNGKeyArray

from seqlabel.cells.base import Cell
from seqlabel.config.model import ModelSettings
from seqlabel.nn.bag import BagNetwork
from seqlabel.nn.model import Network

Weights = dict[str, Array]  # by path, such as "encoder.layers.0.cells.1.W"
TABLE = "embedding.table"


@dataclasses.dataclass(frozen=True)
class ModelSpec:
    """All that decides a network's structure. Equal specs share their compiled programs."""

    settings: ModelSettings
    cell: type[Cell]
    vocabulary: int
    outputs: int

    def create(self, key: PRNGKeyArray) -> Network:
        if self.settings.network == "bag":
            return BagNetwork(self.vocabulary, self.outputs, self.settings, nnx.Rngs(key))
        return Network(self.cell, self.vocabulary, self.outputs, self.settings, nnx.Rngs(key))

    @functools.partial(jax.jit, static_argnums=0)
    def initial_weights(self, key: PRNGKeyArray) -> Weights:
        return _flatten(nnx.state(self.create(key)))

    def assemble(self, weights: Weights) -> Network:
        structure, state = _outline(self)
        state = nnx.map_state(lambda path, old: old.replace(jnp.asarray(weights[_name(path)])), state)
        return nnx.merge(structure, state)

    @functools.cached_property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        return {name: value.shape for name, value in _flatten(_outline(self)[1]).items()}

    @property
    def parameters(self) -> int:
        """How many numbers training changes."""
        return sum(math.prod(self.shapes[name]) for name in self.shapes.keys() - self.frozen)

    @property
    def pooled_width(self) -> int:
        return self.shapes["head.layers.0.kernel"][0]

    @property
    def frozen(self) -> set[str]:
        """The weights that training leaves alone: frozen vectors, and a cell's constants."""
        constants = set(_flatten(nnx.filter_state(_outline(self)[1], nnx.Not(nnx.Param))))
        return constants | {TABLE} if self.settings.freeze_vectors else constants


@functools.cache
def _outline(spec: ModelSpec) -> tuple[nnx.GraphDef[Network], nnx.State]:
    return nnx.split(nnx.eval_shape(lambda: spec.create(jax.random.key(0))))


def _name(path: tuple[object, ...]) -> str:
    return ".".join(map(str, path))


def _flatten(state: nnx.State) -> Weights:
    return {_name(path): variable.get_value() for path, variable in nnx.to_flat_state(state)}
