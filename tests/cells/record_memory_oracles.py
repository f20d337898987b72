"""As record_oracles.py, for the matrix memories and the LMU, into memory_oracles.npz. It also needs:

pip install tensorflow
pip install --no-deps fla-core mambapy mlstm_kernels keras-lmu
"""

import importlib.util
import runpy
import sys
from pathlib import Path

import torch
from record_oracles import (
    BATCH,
    HIDDEN,
    INPUTS,
    ORACLES,
    TIME,
    dense,
    keras,
    oracle,
    record,
    skip_imports,
    with_ones,
)
from torch import cat, nn
from torch.func import functional_call

HEADS = 2
ORACLES.clear()


def convolution(blocks):
    return {"conv_weights": (4, blocks * HIDDEN), "conv_bias": (blocks * HIDDEN,)}


def matrix_cell(blocks, head_gates):
    width = blocks * HIDDEN + head_gates * HEADS
    return {"W": (INPUTS, width), "b": (width,), "gain": (HIDDEN // HEADS,)}


def fla_recurrence(family, name):
    """One of the plain recurrences of flash-linear-attention, whose layers need a GPU."""
    root = Path(importlib.util.find_spec("fla").origin).parent
    return runpy.run_path(root / "ops" / family / "naive.py")[name]


def fla_inputs(x, W, b, blocks, conv_weights=None, conv_bias=None):
    """Batch first: the blocks by head, then the gates."""
    xw = (x @ W + b).transpose(0, 1)
    if conv_weights is not None:
        qkv = xw[..., : 3 * HIDDEN].mT
        qkv = nn.functional.conv1d(qkv, conv_weights.T[:, None], conv_bias, padding=3, groups=3 * HIDDEN)
        xw = cat([nn.functional.silu(qkv[..., :TIME].mT), xw[..., 3 * HIDDEN :]], -1)
    by_head = xw[..., : blocks * HIDDEN].unflatten(-1, (blocks, HEADS, -1)).unbind(2)
    return *by_head, *xw[..., blocks * HIDDEN :].split(HEADS, -1)


def fla_outputs(read, gain, gate=None):
    normalized = nn.functional.rms_norm(read, gain.shape, gain, 1e-5)
    return (normalized if gate is None else normalized * nn.functional.silu(gate)).flatten(2).transpose(0, 1)


def unit_length(x):
    return x / (x.square().sum(-1, keepdim=True) + 1e-6).sqrt()


@oracle("gla,conv=4,heads=2", "fla-core", **matrix_cell(5, 0), **convolution(3))
@oracle("gla,heads=2", "fla-core", **matrix_cell(5, 0))
def _(x, W, b, gain, **conv):
    q, k, v, a, g, _ = fla_inputs(x, W, b, 5, **conv)
    read, _ = fla_recurrence("gla", "naive_recurrent_gla")(q, k, v, nn.functional.logsigmoid(a) / 16)
    return fla_outputs(read, gain, g)


@oracle("deltanet,heads=2", "fla-core", **matrix_cell(3, 1), **convolution(3))
def deltanet(x, W, b, gain, largest_beta=1, **conv):
    q, k, v, beta = (one.transpose(1, 2) for one in fla_inputs(x, W, b, 3, **conv))
    q, k, v = (q, k, v) if conv else map(nn.functional.silu, (q, k, v))
    recurrence = fla_recurrence("delta_rule", "delta_rule_recurrence")
    read, _ = recurrence(unit_length(q), unit_length(k), v, largest_beta * beta.sigmoid())
    return fla_outputs(read.transpose(1, 2), gain)


@oracle("deltanet,conv=0,heads=2,negative_eigenvalues=true", "fla-core", **matrix_cell(3, 1))
def _(**given):
    return deltanet(**given, largest_beta=2)


@oracle("gated-deltanet,heads=2", "fla-core", **matrix_cell(4, 2), **convolution(3), log_A=(HEADS,))
def _(x, W, b, gain, log_A, **conv):
    q, k, v, g, beta, a = fla_inputs(x, W, b, 4, **conv)
    recurrence = fla_recurrence("gated_delta_rule", "naive_recurrent_gated_delta_rule")
    log_decay = -log_A.exp() * nn.functional.softplus(a)
    return fla_outputs(recurrence(unit_length(q), unit_length(k), v, beta.sigmoid(), log_decay)[0], gain, g)


@oracle("mlstm,conv=0", "xlstm", W=(INPUTS, 4 * HIDDEN + 2), b=(4 * HIDDEN + 2,), gain=(HIDDEN,))
def _(x, W, b, gain):
    skip_imports("xlstm")
    from mlstm_kernels.torch.backend_module import mLSTMBackendConfig
    from xlstm.xlstm_large.model import mLSTMLayer, mLSTMLayerConfig

    kernels = ("chunkwise--native_autograd", "native_sequence__native", "native")
    backend = mLSTMBackendConfig(*kernels, chunk_size=TIME, eps=0.0, return_last_states=True)
    config = mLSTMLayerConfig(HIDDEN, 1, qk_dim_factor=1, mlstm_backend=backend, weight_mode="fused")
    main, gates = cat([W, b[None]]).T.split(4 * HIDDEN)  # the column of ones makes the input HIDDEN wide
    weights = {"qkv_opreact.weight": main, "ifgate_preact.weight": gates, "multihead_norm.weight": gain}
    weights |= {"ifgate_preact.bias": torch.zeros(2), "out_proj.weight": torch.eye(HIDDEN)}
    return functional_call(mLSTMLayer(config), weights, with_ones(x))[0].transpose(0, 1)


SELECTION = {"W_select": (HIDDEN, 7), "W_delta": (1, HIDDEN), "delta_bias": (HIDDEN,), "log_A": (3, HIDDEN)}


@oracle("mamba,state_size=3", "mambapy", **dense(2, 0), **convolution(1), **SELECTION, D=(HIDDEN,))
def _(x, W, b, conv_weights, conv_bias, W_select, W_delta, delta_bias, log_A, D):
    from mambapy.mamba import MambaBlock, MambaConfig

    weights = {"in_proj.weight": cat([W, b[None]]).T, "out_proj.weight": torch.eye(HIDDEN)}
    weights |= {"conv1d.weight": conv_weights.T[:, None], "conv1d.bias": conv_bias, "A_log": log_A.T, "D": D}
    weights |= {"x_proj.weight": W_select.T, "dt_proj.weight": W_delta.T, "dt_proj.bias": delta_bias}
    block = MambaBlock(MambaConfig(HIDDEN, 1, d_state=3, expand_factor=1, pscan=False))
    return functional_call(block, weights, with_ones(x)).transpose(0, 1)


LMU = {"W": (INPUTS, HIDDEN + 1), "U": (HIDDEN, HIDDEN + 1), "b": (HIDDEN + 1,), "W_m": (5, HIDDEN)}


class KerasLMU(torch.autograd.Function):
    @staticmethod
    def forward(context, *given):
        keras.config.set_backend("tensorflow")
        import keras_lmu
        import tensorflow as tf

        inner = sys.modules["keras"].layers.SimpleRNNCell(HIDDEN)
        options = {"hidden_to_memory": True, "input_to_hidden": True, "use_bias": True}
        cell = keras_lmu.LMUCell(1, 5, 7, inner, **options)
        cell.build((BATCH, INPUTS))
        x, W, U, b, W_m = context.given = [tf.Variable(one.detach().numpy()) for one in given]
        with tf.GradientTape() as context.tape:
            weights = [
                tf.concat([W, U], 0)[:, -1:],
                b[-1:],
                tf.concat([W_m, W[:, :-1]], 0),
                U[:, :-1],
                b[:-1],
            ]
            constants = [variable.value for variable in cell.non_trainable_variables]
            state, outputs = [tf.zeros((BATCH, 5)), tf.zeros((BATCH, HIDDEN))], []
            for token in tf.unstack(x):
                (output, state), _ = cell.stateless_call(weights, constants, token, state)
                outputs.append(output)
            context.outputs = tf.stack(outputs)
        return torch.tensor(context.outputs.numpy())

    @staticmethod
    def backward(context, pull):
        gradients = context.tape.gradient(context.outputs, context.given, pull.numpy())
        return tuple(torch.tensor(gradient.numpy()) for gradient in gradients)


@oracle("lmu,order=5,theta=7", "keras-lmu", **LMU)  # the last, because it changes Keras' back end
def _(x, W, U, b, W_m):
    return KerasLMU.apply(x, W, U, b, W_m)


if __name__ == "__main__":
    record("memory_oracles.npz")
