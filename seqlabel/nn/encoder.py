"""Layers of cells, in one direction or both."""

from typing import NamedTuple

import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float

from seqlabel.cells.base import Cell, State
from seqlabel.config.model import ModelSettings
from seqlabel.nn.arrays import Mask, Outputs, Sequence
from seqlabel.nn.dropout import drop_recurrence, dropout, zoneout
from seqlabel.nn.engines import choose_engine


class Encoding(NamedTuple):
    outputs: Outputs  # arbitrary at the padding
    last: Float[Array, "batch width"]  # the output of each direction once it has read the whole text
    states: list[list[State]]  # by layer and direction; pass them in again to go on reading


class Layer(nnx.Module):
    """A cell that reads forward and, if the model is bidirectional, another that reads backward."""

    def __init__(self, cell: type[Cell], inputs: int, settings: ModelSettings, rngs: nnx.Rngs) -> None:
        self.settings = settings
        self.cells = nnx.List(cell(inputs, settings.hidden, rngs) for _ in range(settings.directions))
        for one in self.cells:
            one.precision = settings.precision

    def __call__(
        self, x: Sequence, mask: Mask, states: list[State] | None, rngs: nnx.Rngs | None
    ) -> Encoding:
        batch, runs = mask.shape[1], []
        for direction, cell in enumerate(self.cells):
            scan = choose_engine(self.settings, type(cell))
            state = states[direction] if states else cell.initial_state(batch)
            update = zoneout(mask, cell.hidden, self.settings.zoneout, rngs)
            cell, inputs = drop_recurrence(cell, x, batch, self.settings, rngs)
            runs.append(scan(cell, inputs, update, state, reverse=direction == 1))
        return Encoding(
            outputs=jnp.concatenate([outputs for outputs, _ in runs], axis=-1),
            last=jnp.concatenate([state[0] for _, state in runs], axis=-1),
            states=[[state for _, state in runs]],
        )


class Encoder(nnx.Module):
    """A stack of layers, each reading the outputs of the one below."""

    def __init__(self, cell: type[Cell], inputs: int, settings: ModelSettings, rngs: nnx.Rngs) -> None:
        self.settings = settings
        self.width = settings.hidden * settings.directions
        widths = [inputs] + [self.width] * (settings.layers - 1)
        self.layers = nnx.List(Layer(cell, width, settings, rngs) for width in widths)
        self.norms = nnx.List(nnx.LayerNorm(width, rngs=rngs) for width in widths[1:] if settings.layer_norm)

    def __call__(
        self, x: Sequence, mask: Mask, states: list[list[State]] | None = None, rngs: nnx.Rngs | None = None
    ) -> Encoding:
        below = self.layers[0](x, mask, states[0] if states else None, rngs)
        for depth in range(1, len(self.layers)):
            x = self.norms[depth - 1](below.outputs) if self.settings.layer_norm else below.outputs
            x = dropout(x, self.settings.layer_dropout, rngs)
            outputs, last, state = self.layers[depth](x, mask, states[depth] if states else None, rngs)
            if self.settings.residual:
                outputs, last = outputs + below.outputs, last + below.last
            below = Encoding(outputs, last, below.states + state)
        return below
