"""The chunked form of a matrix memory against the plain scan, over several chunks and spans."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

import seqlabel
from seqlabel.cells.norm import l2_normalize
from seqlabel.engines.base import Direction, Job
from seqlabel.engines.chunked import Chunked
from seqlabel.engines.plain import Plain
from seqlabel.engines.select import choose_engine
from seqlabel.nn.compiling import quick_jit

TIME, LENGTHS = 27, np.array([27, 17, 16, 2, 0])
MASK = np.arange(TIME)[:, None] < LENGTHS


class Steered(seqlabel.MatrixCell):
    """A user's cell. Its input is its `xw`, so that a test sets the gates."""

    blocks, head_gates = 4, 1

    def __init__(self, inputs, hidden, rngs, decay="none", delta=False):
        super().__init__(inputs, hidden, rngs, heads=2, conv=3)
        self.decay, self.delta = decay, delta

    def project(self, x):
        return x

    def terms(self, xw):
        q, k, v, a, beta = self.split(xw)
        decays = {"none": None, "head": a[..., 0], "key": a, "entry": a[..., None] * jnp.arange(3)}
        return seqlabel.Terms(q, l2_normalize(k), v, decays[self.decay], beta if self.delta else None)


def results(engine, cell, x, state, directions):
    def loss(cell, x, state):
        outputs, states = engine.run((Direction(cell, x, state),) * directions, MASK, False)
        return sum(jnp.sin(one).sum() for one in jax.tree.leaves((outputs, states))), (outputs, states)

    return jax.grad(loss, (0, 1, 2), has_aux=True)(cell, x, state)


def inputs(gates, random):
    x = random.normal(size=(TIME, len(LENGTHS), 26)).astype(np.float32)
    log_decay, beta = x[..., 18:24], x[..., 24:]
    if gates == "mild":
        log_decay[:], beta[:] = -0.2 * np.abs(log_decay), random.uniform(0, 2, beta.shape)
    elif gates == "extreme":
        log_decay[:] = random.choice(
            [0, -1e-3, -30, -1e4, -1e30], log_decay.shape, p=[0.3, 0.4, 0.1, 0.1, 0.1]
        )
        beta[:] = random.choice([0, 1, 2], beta.shape)
    else:  # the same reflection at every position, which a power series for the inverse can't follow
        x[..., 6:12], log_decay[:], beta[:] = x[0, 0, 6:12], 0, 2
    return x


@pytest.mark.parametrize(
    ("decay", "delta", "directions"),
    [("none", True, 2), ("head", True, 1), ("key", True, 1), ("entry", False, 1)],
)
def test_outputs_states_and_gradients_equal_the_plain_scans(decay, delta, directions):
    random = np.random.default_rng(0)
    outline = jax.eval_shape(lambda: (one := Steered(26, 6, nnx.Rngs(0), decay, delta), one.initial_state(5)))
    cell, state = jax.tree.map(lambda one: random.uniform(-1, 1, one.shape).astype(np.float32), outline)
    chunked, plain = (
        quick_jit(functools.partial(results, engine, directions=directions))
        for engine in (Chunked(("cpu",), chunk=8, span=16), Plain())
    )
    for gates in "mild", "extreme", "reflecting":
        x = inputs(gates, random)
        pairs = zip(
            jax.tree.leaves(chunked(cell, x, state)), jax.tree.leaves(plain(cell, x, state)), strict=True
        )
        for found, expected in pairs:
            tolerance = 2e-4 * np.abs(expected).max(initial=1)
            np.testing.assert_allclose(found, expected, atol=tolerance, equal_nan=False, err_msg=gates)


def test_under_vmap_a_steep_decay_spoils_no_other_model():
    cell = Steered(26, 6, nnx.Rngs(0), "key")
    x = np.stack([inputs(gates, np.random.default_rng(0)) for gates in ("mild", "extreme")])

    def gradient(engine):
        return quick_jit(jax.vmap(lambda x: results(engine, cell, x, cell.initial_state(5), 1)[0][1]))(x)

    found = gradient(Chunked(("cpu",), chunk=8, span=8))
    np.testing.assert_allclose(found, gradient(Plain()), atol=2e-3, equal_nan=False)


@pytest.mark.parametrize("platform", ["cpu", "gpu", "tpu"])
def test_auto_takes_it_everywhere(platform):
    cell = jax.eval_shape(lambda: Steered(26, 6, nnx.Rngs(0)))
    assert isinstance(choose_engine("auto", cell, Job(platform)), Chunked)


@pytest.mark.parametrize("name", ["gla", "mlstm", "gated-deltanet", "mamba"])
def test_the_backward_pass_keeps_no_matrix_for_each_position(name):
    time, hidden = 4096, 64
    rnn = jax.eval_shape(lambda: seqlabel.RNN(name, 4, hidden, rngs=nnx.Rngs(0)))
    x = jax.ShapeDtypeStruct((1, time, 4), np.float32)
    kept = jax.eval_shape(lambda rnn, x: jax.vjp(lambda rnn: rnn(x)[0], rnn)[1], rnn, x)
    assert sum(one.size for one in jax.tree.leaves(kept)) < time * hidden**2 / 10


def test_mlstm_agrees_with_its_steps_when_its_gates_saturate():
    rnn = seqlabel.RNN("mlstm", 3, 16, rngs=nnx.Rngs(0))
    random, cell = np.random.default_rng(0), rnn.layers[0].cells[0]
    cell.W[:, -2:] = 30 * random.normal(size=(3, 2))
    x = random.normal(size=(2, 40, 3))
    found = quick_jit(lambda: rnn(x)[0])()
    rnn.scan = "plain"
    np.testing.assert_allclose(found, quick_jit(lambda: rnn(x)[0])(), atol=1e-3, equal_nan=False)
