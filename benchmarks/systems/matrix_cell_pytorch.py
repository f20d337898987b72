"""The matrix-memory cells in PyTorch, around the recurrences of their packages."""

import functools
import importlib.metadata
import runpy
from collections.abc import Callable
from types import SimpleNamespace

import numpy as np
import torch
from mambapy.pscan import pscan
from mlstm_kernels.torch.chunkwise.native import fwbw as mlstm
from torch import Tensor
from torch.nn import functional as F

from benchmarks.shapes import Shape

HEAD = 64


@functools.cache
def fla(family: str, name: str) -> Callable:
    """Importing flash-linear-attention needs Triton, which its plain PyTorch files don't."""
    file = importlib.metadata.distribution("fla-core").locate_file(f"fla/ops/{family}/naive.py")
    return runpy.run_path(str(file))[name]


def by_head(block: Tensor) -> Tensor:
    return block.unflatten(-1, (-1, HEAD))


def heads_first(*tensors: Tensor) -> list[Tensor]:
    return [tensor.transpose(1, 2).contiguous() for tensor in tensors]


def chunk_of(form: str) -> int:
    return int(form.split()[-1])


def deltanet(p: SimpleNamespace, parts: list[Tensor], form: str) -> Tensor:
    q, k, v, beta = heads_first(*map(by_head, parts[:3]), parts[3].sigmoid())
    q, k = F.normalize(q, dim=-1), F.normalize(k, dim=-1)
    read, _ = fla("delta_rule", "delta_rule_chunkwise")(q, k, v, beta, chunk_of(form))
    return F.rms_norm(read, (HEAD,), p.gain, 1e-5).transpose(1, 2)


def gated_deltanet(p: SimpleNamespace, parts: list[Tensor], form: str) -> Tensor:
    q, k, v, gate = map(by_head, parts[:4])
    beta, a = parts[4].chunk(2, -1)
    terms = F.normalize(q, dim=-1), F.normalize(k, dim=-1), v, -p.log_A.exp() * F.softplus(a), beta.sigmoid()
    read, _ = fla("gated_delta_rule", "naive_chunk_gated_delta_rule")(*terms, chunk_of(form))
    return F.rms_norm(read, (HEAD,), p.gain, 1e-5) * F.silu(gate)


def mlstm_cell(p: SimpleNamespace, parts: list[Tensor], form: str) -> Tensor:
    terms = heads_first(*map(by_head, parts[:3]), *(15 * torch.tanh(parts[4] / 15)).chunk(2, -1))
    run = mlstm.mlstm_chunkwise__native_custbw if "own" in form else mlstm.mlstm_chunkwise__native_autograd
    read = F.layer_norm(run(*terms, chunk_size=chunk_of(form)), (HEAD,), eps=1e-6)
    return p.gain * read.transpose(1, 2).flatten(2) * parts[3].sigmoid()


def gla(p: SimpleNamespace, parts: list[Tensor], form: str) -> Tensor:
    q, k, v, a, gate = map(by_head, parts)
    read, _ = fla("gla", "naive_recurrent_gla")(q, k, v, F.logsigmoid(a) / 16)
    return F.rms_norm(read, (HEAD,), p.gain, 1e-5) * F.silu(gate)


def mamba(p: SimpleNamespace, parts: list[Tensor], form: str) -> Tensor:
    x, z = parts
    r, B, C = (x @ p.W_select).split([len(p.W_delta), len(p.log_A), len(p.log_A)], -1)
    delta = F.softplus(r @ p.W_delta + p.delta_bias)
    states = pscan((delta[..., None] * -p.log_A.T.exp()).exp(), (delta * x)[..., None] * B[:, :, None])
    return ((states @ C[..., None])[..., 0] + p.D * x) * F.silu(z)


CELLS = {
    "deltanet": deltanet,
    "gated-deltanet": gated_deltanet,
    "mlstm": mlstm_cell,
    "gla": gla,
    "mamba": mamba,
}


class System:
    def __init__(self, shape: Shape, device: str) -> None:
        self.shape, self.device = shape, "cuda" if device == "gpu" else "cpu"

    def load(self, arrays: dict[str, np.ndarray]) -> None:
        self.pull = torch.tensor(arrays.pop("pull"), device=self.device)
        self.given = {k: torch.tensor(v, device=self.device, requires_grad=True) for k, v in arrays.items()}

    def step(self, form: str) -> float:
        p, hidden = SimpleNamespace(**self.given), self.shape.hidden
        xw = F.linear(p.x, p.W.T, p.b)
        if "conv_weights" in self.given:
            width, channels = p.conv_weights.shape
            first, rest = xw.split([channels, xw.shape[-1] - channels], -1)
            first = F.conv1d(
                first.mT, p.conv_weights.T[:, None], p.conv_bias, padding=width - 1, groups=channels
            )
            parts = [*F.silu(first[..., : xw.shape[1]].mT).split(hidden, -1), *rest.split(hidden, -1)]
        else:
            parts = list(xw.split(hidden, -1))
        outputs = CELLS[self.shape.cell](p, parts, form).flatten(2)
        gradients = torch.autograd.grad((outputs * self.pull).sum(), list(self.given.values()))
        return dict(zip(self.given, gradients, strict=True))["x"][0].norm().item()
