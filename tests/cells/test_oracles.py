"""Each cell against code that shares nothing with it, with random weights and random non-zero biases."""

import collections
import functools
from pathlib import Path

import jax
import numpy as np
import pytest
from flax import nnx
from numpy import tanh

from seqlabel.cells.registry import CELLS, bare_name, find_cell
from seqlabel.nn.compiling import quick_jit
from seqlabel.nn.scan import scan

HIDDEN = 4
RECORDED = collections.defaultdict(lambda: collections.defaultdict(dict))
for file in "oracles.npz", "memory_oracles.npz":
    for key, array in np.load(Path(__file__).with_name(file)).items():
        source, kind, name = key.rsplit("/", 2)
        RECORDED[source][kind][name] = array


@functools.cache
def program(name, inputs):
    structure, state = nnx.split(nnx.eval_shape(lambda: find_cell(name)(inputs, HIDDEN, nnx.Rngs(0))))

    def loss(given, pull):
        x = given["x"]
        cell = nnx.merge(structure, nnx.map_state(lambda path, old: old.replace(given[path[0]]), state))
        outputs, _ = scan(cell, x, np.ones((*x.shape[:2], 1), bool), cell.initial_state(x.shape[1]), False)
        return (outputs * pull).sum(), outputs

    return quick_jit(jax.grad(loss, has_aux=True)), {key: one.shape for key, one in state.items()}


def assert_matches(name, given, pull, outputs, gradients):
    run, shapes = program(name, given["x"].shape[-1])
    assert shapes == {key: one.shape for key, one in given.items() if key != "x"}
    found_gradients, found = run(given, pull)
    np.testing.assert_allclose(found, outputs, rtol=1e-4, atol=1e-5)
    for key in given:
        np.testing.assert_allclose(found_gradients[key], gradients[key], rtol=1e-4, atol=1e-4, err_msg=key)


@pytest.mark.parametrize("source", RECORDED)
def test_matches_a_published_package(source):
    recorded = RECORDED[source]
    assert_matches(
        source.split("/")[0], recorded["given"], **recorded["result"], gradients=recorded["gradient"]
    )


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def norm(x):
    return (x - x.mean()) / np.sqrt(((x - x.mean()) ** 2).mean() + 1e-5)


def elman(x, h, c, W, U, b):
    return tanh(x @ W + h @ U + b), c


def lstm(x, h, c, W, U, b):
    i, f, g, o = (x @ W + h @ U + b).reshape(4, -1)
    c = sigmoid(f) * c + sigmoid(i) * tanh(g)
    return sigmoid(o) * tanh(c), c


def gru(x, h, c, W, U, b, recurrent_bias):
    seen, past = (x @ W + b).reshape(3, -1), (h @ U + recurrent_bias).reshape(3, -1)
    z, r = sigmoid(seen[:2] + past[:2])
    n = tanh(seen[2] + r * past[2])
    return n + z * (h - n), c


def layer_norm_lstm(x, h, c, W, U, b, gain_x, gain_h, gain_c, bias_c):
    i, f, g, o = (gain_x * norm(x @ W) + gain_h * norm(h @ U) + b).reshape(4, -1)
    c = sigmoid(f) * c + sigmoid(i) * tanh(g)
    return sigmoid(o) * tanh(gain_c * norm(c) + bias_c), c


def lem(x, h, z, W, U, b, U_z):
    """The authors' equations. torchrecurrent 0.2.5 multiplies the old z by W′_z, where they take the new."""
    seen, past = (x @ W + b).reshape(4, -1), (h @ U).reshape(3, -1)
    dt_h, dt_z = 0.7 * sigmoid(seen[:2] + past[:2])
    z = (1 - dt_z) * z + dt_z * tanh(seen[2] + past[2])
    return (1 - dt_h) * h + dt_h * tanh(z @ U_z + seen[3]), z


LOOPS = {"elman": elman, "lstm": lstm, "gru": gru, "layer-norm-lstm": layer_norm_lstm, "lem,dt=0.7": lem}


def loop(step, x, **weights):
    outputs = np.zeros((*x.shape[:2], HIDDEN), complex)
    for text in range(x.shape[1]):
        h = c = np.zeros(HIDDEN)
        for time in range(len(x)):
            h, c = step(x[time, text], h, c, **weights)
            outputs[time, text] = h
    return outputs


@pytest.mark.parametrize("name", LOOPS)
def test_matches_a_float64_loop(name):
    random = np.random.default_rng(1)
    given = {key: random.uniform(-1, 1, shape) for key, shape in program(name, 3)[1].items()}
    given["x"], pull = random.uniform(-1, 1, (6, 2, 3)), random.uniform(-1, 1, (6, 2, HIDDEN))

    # The complex step: f(x + εj) = f(x) + εj f′(x), to the last digit when ε is tiny.
    gradients = {key: np.zeros_like(value) for key, value in given.items()}
    for key, value in given.items():
        for place in np.ndindex(value.shape):
            perturbed = value.astype(complex)
            perturbed[place] += 1e-30j
            gradients[key][place] = (loop(LOOPS[name], **given | {key: perturbed}) * pull).sum().imag / 1e-30
    assert_matches(name, given, pull, loop(LOOPS[name], **given).real, gradients)


def test_every_cell_has_an_oracle():
    assert {bare_name(source.split("/")[0]) for source in [*RECORDED, *LOOPS]} == set(CELLS)
