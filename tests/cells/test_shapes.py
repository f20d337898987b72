import random

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

from seqlabel.cells.base import Cell, LinearCell
from seqlabel.cells.elman import Elman
from seqlabel.cells.lstm import LSTM
from seqlabel.cells.registry import find_cell
from seqlabel.cells.shapes import check_shapes
from seqlabel.errors import InputError


def mine(base=Elman, **members):
    return type("Mine", (base,), members)


def stepping(equation, **members):
    return mine(step=lambda self, state, xw, hw: equation(xw + hw), **members)


def holding(make, **members):
    def build(self, inputs, hidden, rngs):
        Cell.__init__(self, inputs, hidden, rngs)
        self.extra = make(rngs)

    return mine(__init__=build, **members)


def remembering(self, state, xw, hw):
    self.last = 1
    return (xw,)


def counting(self, state, xw, hw):
    self.extra[...] += 1
    return (xw,)


def rounding(self, state, xw, hw):
    return (xw.astype(self.precision),)


BROKEN = {
    "no step": (mine(Cell), r"must define step\(self, state, xw, hw\)"),
    "no coefficients": (mine(LinearCell), "must define coefficients"),
    "states without a comma": (mine(states="h"), "Write a tuple of names"),
    "no blocks": (mine(blocks=0), "has blocks = 0"),
    "bare array": (stepping(jnp.tanh), r"a bare array from step.*\(h,\)"),
    "list": (stepping(lambda z: [z]), "returns list from step"),
    "too many states": (stepping(lambda z: (z, z)), "but step returns 2"),
    "too many blocks": (mine(blocks=2), r"shape \(3, 16\) in step, not \(3, 8\).*blocks = 2"),
    "too few blocks": (mine(step=LSTM.step, states=LSTM.states), r"lstm.py, line \d+.*`blocks` must be"),
    "bias of another width": (mine(LSTM, blocks=3), "blocks = 3. Check W and initial_bias"),
    "if": (stepping(lambda z: (z if z.sum() > 0 else -z,)), r"test_shapes.py, line \d+.*jnp.where"),
    "numpy": (stepping(lambda z: (np.tanh(z),)), "Use jax.numpy"),
    "fixed axis": (mine(project=lambda self, x: jnp.einsum("bi,ij->bj", x, self.W[...])), "any leading axes"),
    "project drops an axis": (mine(project=lambda self, x: x.sum(0)), "one array from project"),
    "dtype": (stepping(lambda z: (z > 0,)), "from float32 into bool"),
    "bfloat16 state": (mine(step=rounding), "into bfloat16.*leave the rounding to self.dot"),
    "integer start": (mine(initial_state=lambda _, n: (jnp.zeros((n, 8), int),)), "a state of int32"),
    "start without a batch": (mine(initial_state=lambda _, n: (jnp.zeros(8),)), "in initial_state"),
    "numpy noise": (stepping(lambda z: (z + np.random.default_rng().random(8, "f"),)), "no random numbers"),
    "python noise": (stepping(lambda z: (z * random.random(),)), "no random numbers"),
    "kept key": (holding(lambda rngs: nnx.Dropout(0.5, rngs=rngs)), "keeps random state in self.extra"),
    "new attribute": (mine(step=remembering), "must not change itself"),
    "changed variable": (holding(lambda _: nnx.Variable(jnp.zeros(())), step=counting), "not change itself"),
    "unwrapped array": (holding(lambda _: jnp.ones(8)), "bare array in self.extra"),
    "integer constant": (holding(lambda _: nnx.Variable(jnp.arange(8))), "self.extra as int32"),
    "no super": (mine(__init__=lambda *_: None), r"must call super\(\).__init__"),
    "other arguments": (mine(__init__=lambda self: None), r"could not be built.*Mine\(5, 8, rngs\)"),
}


@pytest.mark.parametrize("mistake", BROKEN)
def test_a_mistake_is_named_in_one_line(mistake):
    cell, message = BROKEN[mistake]
    with pytest.raises(InputError, match=f"^The cell Mine .*{message}") as caught:
        check_shapes(find_cell(cell))
    assert "\n" not in str(caught.value)


def test_a_cell_is_checked_at_the_widths_given():
    skip = mine(project=lambda self, x: x + self.dot(x, self.W))
    check_shapes(find_cell(skip), inputs=6, hidden=6)
    with pytest.raises(InputError, match="fails in project"):
        check_shapes(find_cell(skip), inputs=6, hidden=7)


def test_nothing_is_compiled(caplog):
    with jax.log_compiles():
        check_shapes(find_cell(LSTM), inputs=11, hidden=13)
    assert "tracing" in caplog.text
    assert "Compiling" not in caplog.text
