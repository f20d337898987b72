"""The cells of torchrecurrent, in PyTorch's model and training loop."""

from typing import Any

import torch
import torchrecurrent
from torch import Tensor, nn

from benchmarks.systems import pytorch

LAYERS = {
    "peephole-lstm": (torchrecurrent.PeepholeLSTM, {}),
    "mgu": (torchrecurrent.MGU, {}),
    "ligru": (torchrecurrent.LiGRU, {}),
    # As in the paper. With ReLU, recurrent weights above 1 would overflow.
    "indrnn": (torchrecurrent.IndRNN, {"nonlinearity": "relu", "recurrent_kernel_init": "uniform"}),
}


class Loop(nn.Module):
    """Steps one cell through time, and gives only the final state.

    The library's own layers index the input at each step, and each index costs a gradient the size of the
    whole input. Iterating over the input avoids that.
    """

    def __init__(self, cell: nn.Module) -> None:
        super().__init__()
        self.cell = cell

    def forward(self, inputs: Tensor) -> tuple[None, Tensor]:
        state: Any = None
        for x in inputs:
            state = self.cell(x, state)
        return None, (state[0] if isinstance(state, tuple) else state)[None]


class System(pytorch.System):
    """`mode` is "layer" for the library's layer as it is; "script" or "compile" for a `Loop`."""

    def __init__(self, mode: str, **arguments: Any) -> None:
        self.mode = mode
        super().__init__(**arguments)

    def encoder(self) -> nn.Module:
        kind, options = LAYERS[self.shape.cell]
        layer = kind(self.shape.embedding, self.shape.hidden, self.shape.layers, **options)
        if self.mode == "layer":
            return layer
        (cell,) = layer.cells
        return Loop(torch.jit.script(cell) if self.mode == "script" else torch.compile(cell))
