"""Record what published packages compute, into oracles.npz beside this file. It imports no seqlabel.

    pip install torch keras torchrecurrent einops jaxtyping tqdm pyyaml
    pip install --no-deps minGRU-pytorch LRU-pytorch recurrentgemma xlstm speechbrain sru
    python tests/cells/record_oracles.py

Weights are drawn at random in seqlabel's layout, biases included, and rearranged for each package. Autograd
follows the rearrangement, so the gradients come out in seqlabel's layout too. The keys are
`cell/package/kind/name`, and the gradients are those of sum(outputs * pull).
"""

import importlib.metadata
import os
import sys
import types
from pathlib import Path

os.environ["KERAS_BACKEND"] = "torch"
os.environ["PYTORCH_JIT"] = "0"  # sru would script its kernels on import

import keras
import numpy as np
import torch
import torch.utils.cpp_extension
import torchrecurrent
from einops import rearrange
from torch import cat, nn
from torch.func import functional_call

TIME, BATCH, INPUTS, HIDDEN = 6, 2, 3, 4
ORACLES = []


def oracle(cell, package, inputs=INPUTS, **shapes):
    """Register a function from `x` (time, batch, inputs) and the weights to the outputs."""

    def register(function):
        ORACLES.append((cell, package, inputs, shapes, function))
        return function

    return register


def dense(blocks, recurrent=None):
    shapes = {"W": (INPUTS, blocks * HIDDEN), "b": (blocks * HIDDEN,)}
    return shapes if recurrent == 0 else shapes | {"U": (HIDDEN, (recurrent or blocks) * HIDDEN)}


def order(weights, *places):
    return cat([weights.split(HIDDEN, -1)[place] for place in places], -1)


def unroll(cell, weights, x):
    state, outputs = None, []
    for token in x:
        state = functional_call(cell, weights, (token, state))
        outputs.append(state[0] if isinstance(state, tuple) else state)
    return torch.stack(outputs)


def torch_cell(cell, x, W, U, b, recurrent_bias=None, **more):
    other = torch.zeros_like(b) if recurrent_bias is None else recurrent_bias
    return unroll(cell, {"weight_ih": W.T, "weight_hh": U.T, "bias_ih": b, "bias_hh": other, **more}, x)


def keras_layer(layer, x, *weights):
    layer.build((BATCH, TIME, INPUTS))
    constants = [variable.value for variable in layer.non_trainable_variables]
    return layer.stateless_call(list(weights), constants, x.transpose(0, 1))[0].transpose(0, 1)


def skip_imports(*names):
    """Make `names` importable without running their `__init__.py`."""
    root = importlib.metadata.distribution(names[0]).locate_file("")
    for name in names:
        sys.modules[name] = types.ModuleType(name)
        sys.modules[name].__path__ = [str(root.joinpath(*name.split(".")))]


@oracle("elman", "keras", **dense(1))
def _(x, W, U, b):
    return keras_layer(keras.layers.SimpleRNN(HIDDEN, return_sequences=True), x, W, U, b)


@oracle("elman-relu", "torch", **dense(1))
def _(x, W, U, b):
    return torch_cell(nn.RNNCell(INPUTS, HIDDEN, nonlinearity="relu"), x, W, U, b)


@oracle("lstm", "keras", **dense(4))
def _(x, W, U, b):
    return keras_layer(keras.layers.LSTM(HIDDEN, return_sequences=True, use_cudnn=False), x, W, U, b)


@oracle("peephole-lstm", "torchrecurrent", **dense(4), p=(3, HIDDEN))
def _(x, W, U, b, p):
    return torch_cell(torchrecurrent.PeepholeLSTMCell(INPUTS, HIDDEN), x, W, U, b, weight_ph=p.flatten())


@oracle("coupled-lstm", "torch", **dense(3))
def _(x, W, U, b):
    tied = (cat([-order(weights, 0), weights], -1) for weights in (W, U, b))  # σ(-f) = 1 - σ(f)
    return torch_cell(nn.LSTMCell(INPUTS, HIDDEN), x, *tied)


@oracle("projected-lstm", "torch", **dense(8), P=(2 * HIDDEN, HIDDEN))
def _(x, W, U, b, P):
    weights = {"weight_ih": W.T, "weight_hh": U.T, "bias_ih": b, "bias_hh": 0 * b, "weight_hr": P.T}
    layer = nn.LSTM(INPUTS, 2 * HIDDEN, proj_size=HIDDEN)
    return functional_call(layer, {f"{name}_l0": value for name, value in weights.items()}, x)[0]


@oracle("slstm,heads=2", "xlstm", **dense(4) | {"U": (HIDDEN // 2, 4 * HIDDEN)})
@oracle("slstm", "xlstm", **dense(4))
def _(x, W, U, b):
    skip_imports("xlstm", "xlstm.blocks", "xlstm.blocks.slstm", "xlstm.blocks.slstm.src")
    from xlstm.blocks.slstm.src.vanilla import slstm_forward, slstm_forward_pointwise_slstm

    start = torch.zeros(4, BATCH, HIDDEN)
    R = rearrange(U, "input (gate head unit) -> head (gate unit) input", gate=4, unit=len(U))
    return slstm_forward(x @ W, start, R, b, slstm_forward_pointwise_slstm)[0][0, 1:]


@oracle("gru", "keras", **dense(3), recurrent_bias=(3 * HIDDEN,))
def _(x, W, U, b, recurrent_bias):
    layer = keras.layers.GRU(HIDDEN, return_sequences=True, use_cudnn=False)
    return keras_layer(layer, x, W, U, torch.stack([b, recurrent_bias]))


@oracle("gru-before", "keras", **dense(3, 2), U_n=(HIDDEN, HIDDEN))
def _(x, W, U, b, U_n):
    layer = keras.layers.GRU(HIDDEN, return_sequences=True, reset_after=False, use_cudnn=False)
    return keras_layer(layer, x, W, cat([U, U_n], -1), b)


@oracle("mgu", "torchrecurrent", **dense(2, 1), U_n=(HIDDEN, HIDDEN))
def _(x, W, U, b, U_n):
    return torch_cell(torchrecurrent.MGUCell(INPUTS, HIDDEN), x, W, cat([U, U_n], -1), b)


@oracle("ligru", "speechbrain", **dense(2), gain=(2 * HIDDEN,))
def _(x, W, U, b, gain):
    skip_imports("speechbrain", "speechbrain.nnet", "speechbrain.utils", "speechbrain.dataio")
    sys.modules["speechbrain.dataio.dataio"] = types.SimpleNamespace(length_to_mask=None)  # needs audio
    from speechbrain.nnet.RNN import SLiGRU_Layer

    layer = SLiGRU_Layer(INPUTS, HIDDEN, 1, BATCH, ff_normalization="layernorm").eval()
    W, U, b, gain = (order(weights, 1, 0) for weights in (W, U, b, gain))
    weights = {"w.weight": W.T, "u.weight": U.T, "norm.weight": gain, "norm.bias": b}
    return functional_call(layer, weights, x.transpose(0, 1)).transpose(0, 1)


@oracle("indrnn", "torchrecurrent", **dense(1, 0), u=(HIDDEN,))
def _(x, W, b, u):
    cell = torchrecurrent.IndRNNCell(INPUTS, HIDDEN, nonlinearity="relu")
    return unroll(cell, {"weight_ih": W.T, "vector_u": u, "bias_ih": b}, x)


SRU = {"b": (2 * HIDDEN,), "v": (2, HIDDEN)}


@oracle("sru", "sru", W=(INPUTS, 3 * HIDDEN), W_skip=(INPUTS, HIDDEN), **SRU)
@oracle("sru", "sru", inputs=HIDDEN, W=(HIDDEN, 3 * HIDDEN), **SRU)
def _(x, W, b, v, W_skip=None):
    torch.utils.cpp_extension.load = lambda **_: None  # with gradients on, its C++ kernels are not used
    from sru import SRUCell

    f, r, c = W.split(HIDDEN, -1)
    blocks = [c, f, r] if W_skip is None else [c, f, r, 3**0.5 * W_skip]  # it folds √3 into the projection
    weights = {"weight": torch.stack(blocks, -1).flatten(1), "weight_c": v.flatten(), "bias": b}
    return functional_call(SRUCell(x.shape[-1], HIDDEN), weights, x)[0]


def with_ones(x):
    """Batch first, and with a column of ones that gives a bias to a package that has none."""
    return nn.functional.pad(x, (0, 1), value=1.0).transpose(0, 1)


@oracle("mingru", "minGRU-pytorch", **dense(2, 0))
def _(x, W, b):
    from minGRU_pytorch.minGRU import minGRU

    weights = {"to_hidden_and_gate.weight": order(cat([W, b[None]]), 1, 0).T}
    return functional_call(minGRU(HIDDEN), weights, with_ones(x)).transpose(0, 1)


@oracle("minlstm", "minGRU-pytorch", **dense(3, 0))
def _(x, W, b):
    from minGRU_pytorch.minLSTM import minLSTM

    weights = {"to_hidden_and_f_i_gate.weight": order(cat([W, b[None]]), 2, 1, 0).T}
    return functional_call(minLSTM(HIDDEN), weights, with_ones(x)).transpose(0, 1)


DIAGONAL = dict.fromkeys(["nu", "theta", "log_gamma"], (HIDDEN,))


@oracle("lru", "LRU-pytorch", **dense(3, 0), C=(2 * HIDDEN, HIDDEN), **DIAGONAL)
def _(x, W, b, C, nu, theta, log_gamma):
    from LRU_pytorch import LRU

    real, imaginary, D = cat([W, b[None]]).T.split(HIDDEN)
    weights = {"B": torch.complex(real, imaginary), "C": torch.complex(C[:HIDDEN], -C[HIDDEN:]).T, "D": D}
    weights |= {"nu_log": nu, "theta_log": theta, "gamma_log": log_gamma}
    return functional_call(LRU(INPUTS + 1, HIDDEN, HIDDEN), weights, with_ones(x)).transpose(0, 1)


@oracle("rg-lru", "recurrentgemma", **dense(3, 0), decay=(HIDDEN,))
def _(x, W, b, decay):
    skip_imports("recurrentgemma", "recurrentgemma.torch")
    from recurrentgemma.torch.layers import RGLRU

    # Its gates read the projected input, so undo that projection. Position 0 would be treated apart.
    r, i, projection = cat([W, b[None]]).double().split(HIDDEN, -1)
    r, i = (torch.linalg.solve(projection, gate).float()[None] for gate in (r, i))
    weights = {"a_param": -decay, "a_gate.w": r, "input_gate.w": i}
    arguments = with_ones(x) @ projection.float(), torch.ones(BATCH, TIME)
    return functional_call(RGLRU(HIDDEN, 1), weights, arguments)[0].transpose(0, 1)


@oracle("cornn,dt=0.3,epsilon=0.7,gamma=1.5", "torchrecurrent", **dense(1), U_z=(HIDDEN, HIDDEN))
def _(x, W, U, b, U_z):
    cell = torchrecurrent.coRNNCell(INPUTS, HIDDEN, dt=0.3, gamma=1.5, epsilon=0.7)
    return torch_cell(cell, x, W, U, b, weight_ch=U_z.T)


@oracle("qrnn", "speechbrain", W=(INPUTS, 6 * HIDDEN), b=(3 * HIDDEN,))
def _(x, W, b):
    from speechbrain.nnet.RNN import QuasiRNNLayer

    # Its convolution is one token wide, so it is given pairs. Its f is the share that is forgotten.
    pairs = cat([x, cat([0 * x[:1], x[:-1]])], -1).transpose(0, 1)
    signs = torch.tensor([1, -1, 1]).repeat_interleave(HIDDEN)
    weights = {"w.weight": (cat(W.chunk(2, -1)) * signs).T, "w.bias": b * signs}
    return functional_call(QuasiRNNLayer(2 * INPUTS, HIDDEN, False), weights, pairs)[0].transpose(0, 1)


def record(file):
    random, arrays = np.random.default_rng(0), {}

    def draw(shape):
        return torch.tensor(random.uniform(-1, 1, shape), dtype=torch.float32, requires_grad=True)

    for cell, package, inputs, shapes, function in ORACLES:
        given = {name: draw(shape) for name, shape in {"x": (TIME, BATCH, inputs), **shapes}.items()}
        outputs, pull = function(**given), draw((TIME, BATCH, HIDDEN))
        gradients = torch.autograd.grad((outputs * pull).sum(), list(given.values()))
        found = {"result/outputs": outputs, "result/pull": pull}
        for (name, value), gradient in zip(given.items(), gradients, strict=True):
            found |= {f"given/{name}": value, f"gradient/{name}": gradient}
        source = f"{package} {importlib.metadata.version(package)}, {inputs} inputs"
        arrays |= {f"{cell}/{source}/{key}": value.detach().numpy() for key, value in found.items()}
    np.savez_compressed(Path(__file__).with_name(file), **arrays)


if __name__ == "__main__":
    record("oracles.npz")
