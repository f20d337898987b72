"""Cells that use what no built-in one does: the kernel gives the scan's numbers, or says why it can't."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx
from jax import lax

from seqlabel.cells.base import Cell
from seqlabel.engines.base import Job
from seqlabel.engines.kernel import engine, jit
from seqlabel.engines.kernel.engine import Kernel
from seqlabel.engines.select import choose_engine, describe_choice
from seqlabel.errors import InputError
from tests.engines.kernel.cases import assert_close, on_kernel, on_plain, random_case

CPU = Job("cpu")


def cell_of(function):
    class Mine(Cell):
        def step(self, state, xw, hw):
            return (function(xw + hw),)

    return Mine


def in_heads(function):
    return lambda x: function(x.reshape(*x.shape[:-1], 3, -1)).reshape(x.shape)


def each_of(*functions):
    return lambda x: jnp.tanh(sum(function(x) for function in functions) / len(functions))


FUNCTIONS = {
    "activations": each_of(
        *(jax.nn.elu, jax.nn.selu, jax.nn.gelu, jax.nn.silu, jax.nn.mish, jax.nn.softplus, jax.nn.soft_sign),
        *(jax.nn.leaky_relu, jax.nn.relu6, jax.nn.hard_tanh, jax.nn.hard_sigmoid, jax.nn.squareplus),
        lambda x: jax.nn.gelu(x, approximate=False),
    ),
    "mathematics": each_of(
        *(jnp.sin, jnp.cos, jnp.arctan, jnp.sinh, jnp.cosh, jnp.arcsinh, jnp.exp2, jnp.square, lax.erf),
        lambda x: jnp.tan(x / 9) + jnp.arcsin(x / 9) + jnp.arccos(x / 9) + jnp.arctanh(x / 9),
        lambda x: jnp.cbrt(9 + x) + jnp.arccosh(9 + x) + jnp.log10(9 + x) - jnp.log2(9 + x) - (9 + x) ** 0.9,
        lambda x: jnp.arctan2(x, 2.0) + 2.0**x + x**3 + (9 + x) ** -2,
    ),
    "steps and logic": each_of(
        lambda x: jnp.floor(x) + jnp.ceil(x) + jnp.sign(x) + x % 0.7,
        lambda x: jnp.where((x > 0) & (x <= 1) | ~(x >= -1) ^ (x < -2), x, -x) + jnp.where(x != 0, 1, 0),
        lambda x: x + lax.stop_gradient((x > 0).astype(x.dtype) - x),
        lambda x: jnp.nan_to_num(x) + lax.clamp(-0.5, x, 0.5) + jnp.isfinite(x),
    ),
    "reductions": each_of(
        *(jax.nn.softmax, jax.nn.log_softmax, jax.nn.standardize, jax.checkpoint(jnp.tanh)),
        lambda x: x / jnp.linalg.norm(x, axis=-1, keepdims=True),
        lambda x: x * x.max(-1)[..., None] + x[..., 2:9].min(-1, keepdims=True),
        in_heads(jax.nn.standardize),
        in_heads(lambda x: x * x.mean(-2, keepdims=True)),
    ),
    "rearrangements": each_of(
        lambda x: jnp.roll(x, 4, -1) * x[..., 5:6],
        lambda x: jnp.pad(x[..., 2:], [(0, 0)] * (x.ndim - 1) + [(1, 1)], constant_values=0.5),
        lambda x: jnp.tile(x[..., :7], 3) + jnp.repeat(x[..., ::7], 7, -1),
        in_heads(lambda x: jnp.flip(x, -2) * jnp.stack(jnp.unstack(x, axis=-2)[::-1], -2)),
        lambda x: x * np.linspace(0, 1, 21, dtype=np.float32),
    ),
}


class OwnProducts(Cell):
    """Heads, a narrow memory, a scalar state, a product with a vector, and weights that are computed."""

    states = ("h", "memory", "clock")

    def __init__(self, inputs, hidden, rngs):
        super().__init__(inputs, hidden, rngs)
        shapes = [(3, hidden // 3, hidden // 3), (hidden, 5), (hidden, 5), (hidden,), ()]
        self.heads, self.down, self.up, self.probe, self.rate = (nnx.Param(jnp.ones(s)) for s in shapes)

    def initial_state(self, batch):
        return jnp.zeros((batch, self.hidden)), jnp.zeros((batch, 5)), jnp.zeros(batch)

    def recur(self, h):
        return h @ (self.U[...] - self.U[...].T)

    def step(self, state, xw, hw):
        h, memory, clock = state
        memory = jnp.tanh(memory * jnp.cos(self.rate[...]) + h @ jnp.cumsum(self.down[...], axis=1))
        mixed = in_heads(lambda x: jnp.einsum("...hd,hde->...he", x, self.heads[...]))(h)
        wide = (self.up[...] @ memory.T).T
        return (
            jnp.tanh(xw + hw + mixed + wide + clock[..., None]),
            memory,
            jnp.sin(clock + h @ self.probe[...]),
        )


class SortsItsInput(Cell):
    """No kernel covers this `project`, which therefore runs before it."""

    def project(self, x):
        return super().project(jnp.sort(x, axis=-1))

    def step(self, state, xw, hw):
        return (jnp.tanh(xw + hw),)


class Forgetful(Cell):
    """Parts of its state are a constant, a copy and a value that nothing reads."""

    states = ("h", "before", "one", "unread")

    def step(self, state, xw, hw):
        return jnp.tanh(xw + state[1] * state[2]), state[0], jnp.ones_like(xw), hw


@pytest.mark.parametrize("name", FUNCTIONS)
def test_functions_of_jax(name):
    case = random_case(cell_of(FUNCTIONS[name]), time=3)
    assert_close(on_kernel(case), on_plain(case))


@pytest.mark.parametrize("cell", [OwnProducts, SortsItsInput, Forgetful])
def test_other_forms_of_cell(cell):
    case = random_case(cell, time=3)
    assert choose_engine("auto", case.cells[0], CPU).name == "kernel"
    assert_close(on_kernel(case), on_plain(case))


class MatrixState(Forgetful):
    def initial_state(self, batch):
        return jnp.zeros((batch, self.hidden)), jnp.zeros((batch, 2, 2))


def printing(x):
    jax.debug.print("step")
    return x


@pytest.mark.parametrize(
    ("cell", "reason"),
    [
        ("lru", "has a state in complex64"),
        (MatrixState, "has a matrix in its state"),
        (cell_of(lambda x: jnp.cumsum(x, axis=-1)), "uses the primitive cumsum"),
        (cell_of(lambda x: x - x.mean(axis=0)), "mixes the rows"),
        (cell_of(lambda x: x - x.max(axis=0)), "mixes the rows"),
        (cell_of(lambda x: x[::-1]), "mixes the rows"),
        (cell_of(lambda x: jnp.roll(x, 1, 0)), "mixes the rows"),
        (cell_of(lambda x: lax.pad(x, 0.0, [(1, -1, 0), (0, 0, 0)])), "mixes the rows"),
        (cell_of(lambda x: x.T.reshape(x.shape)), "mixes the rows"),
        (cell_of(lambda x: x @ x.T @ x), "mixes the rows"),
        (cell_of(lambda x: x * jnp.arange(len(x))[:, None]), "uses the primitive iota"),
        (cell_of(lambda x: x * jnp.einsum("bi,bi->b", x, x)[:, None]), "neither side is a weight"),
        (cell_of(lambda x: x[..., ::-1]), "more than 64 pieces"),
        (cell_of(lambda x: x.astype(int) / 2), "converts float32 to int32"),
        (cell_of(lambda x: jnp.tanh(x.astype(jnp.bfloat16)).astype(x.dtype)), "computes tanh in bfloat16"),
        (cell_of(lambda x: x[..., 1:]), "can't be traced"),
        (cell_of(printing), "has a side effect"),
    ],
)
def test_what_no_kernel_covers_is_refused_with_a_reason_and_left_to_xla(cell, reason):
    (cell,) = random_case(cell, hidden=70).cells
    assert reason in Kernel().limitation(cell, CPU)
    assert describe_choice("auto", cell, CPU).startswith("tuned (no kernel: the cell ")
    with pytest.raises(InputError, match=reason):
        choose_engine("kernel", cell, CPU)


def test_a_process_compiles_a_bounded_number_of_kernels(monkeypatch):
    case = random_case("lstm")
    on_kernel(case)
    monkeypatch.setattr(engine, "MAX_KERNELS", 2)
    assert (
        describe_choice("auto", case.cells[0], CPU)
        == "tuned (no kernel: this process has compiled its 2 kernels)"
    )


def test_a_system_that_loads_no_generated_code_gets_an_xla_engine(monkeypatch):
    monkeypatch.setattr(jit, "PROBE", jit.PROBE.replace("pthread_self", "no_such_function"))
    monkeypatch.setattr(jit, "obstacle", jit.obstacle.__wrapped__)
    choice = describe_choice("auto", random_case("lstm").cells[0], CPU)
    assert choice.startswith("tuned (no kernel: this system did not load generated code")


def random_cell(seed):
    """A step of random slices, joins, reductions and products, whose values are used again at any depth."""

    class Random(Cell):
        blocks, states = 2, ("h", "c")

        def __init__(self, inputs, hidden, rngs):
            super().__init__(inputs, hidden, rngs)
            self.M, self.v = nnx.Param(jnp.ones((2 * hidden, 2 * hidden))), nnx.Param(jnp.ones(2 * hidden))

        def step(self, state, xw, hw):
            random, values = np.random.default_rng(seed), [*state, xw, hw]

            def pick(width):
                pieces = [values[-1 - min(random.geometric(0.3) - 1, len(values) - 1)]]
                while (found := sum(piece.shape[-1] for piece in pieces)) < width:
                    pieces.append(values[random.integers(len(values))])
                start = random.choice([0, found - width])
                return jnp.concatenate(pieces, axis=-1)[..., start : start + width]

            operations = [
                lambda n: jnp.tanh(pick(n) + pick(n)),
                lambda n: pick(n) * jax.nn.sigmoid(pick(n) + self.v[:n]),
                lambda n: pick(n) - pick(self.hidden).mean(axis=-1, keepdims=True),
                lambda n: pick(self.hidden + 3) @ self.M[: self.hidden + 3, :n],
                lambda n: pick(n) * jnp.tanh(pick(1)),
            ]
            for _ in range(10):
                width = int(random.choice([1, 5, self.hidden, self.hidden, 2 * self.hidden]))
                values.append(operations[random.integers(len(operations))](width))
            return jnp.tanh(pick(self.hidden) + hw[..., : self.hidden]), pick(self.hidden)

    return Random


@pytest.mark.parametrize("seed", range(6))
def test_random_steps(seed):
    case = random_case(random_cell(seed), time=4, words=seed % 2 == 0)
    assert_close(on_kernel(case), on_plain(case))
