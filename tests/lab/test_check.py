import jax
import jax.numpy as jnp
import pytest

import seqlabel
from seqlabel import cell_check as check
from seqlabel.cell_check import check_cell
from seqlabel.cells.base import Cell, LinearCell
from seqlabel.cells.matrix import MatrixCell
from seqlabel.cells.registry import CELLS
from seqlabel.errors import InputError
from seqlabel.nn.scan import scan

CHECKS = [
    "shapes and dtypes",
    "finite values",
    "a long text",
    "batch mates",
    "padding",
    "scan against a loop",
    "passing the state",
    "direction",
]


@pytest.mark.parametrize("name", CELLS)
def test_every_built_in_cell_passes(name):
    engines = ["tuned scan"] if name == "lru" else ["kernel scan", "tuned scan"]
    if name in ("mingru", "minlstm", "lru", "rg-lru"):
        engines.append("parallel scan")
    if issubclass(CELLS[name], MatrixCell):
        engines = ["parallel scan", "tuned scan"]
    assert check_cell(name) == CHECKS + engines


class Small(Cell):
    """A sound cell that compiles quickly."""

    recurrent_blocks = 0

    def step(self, state, xw, hw):
        return (xw + state[0] / 2,)


class RootOfZero(Small):
    def step(self, state, xw, hw):
        return (jnp.sqrt(xw**2),)


class Growing(Small):
    def step(self, state, xw, hw):
        return (xw + 1.05 * state[0],)


class BatchMean(Small):
    def step(self, state, xw, hw):
        return (xw - xw.mean(axis=-2, keepdims=True),)


class TimeMean(Small):
    def project(self, x):
        return super().project(x - x.mean(axis=0))


class FixedNoise(Small):
    def step(self, state, xw, hw):
        return (xw + jnp.arange(xw.size).reshape(xw.shape),)


class WrongAxis(Small):
    recurrent_blocks = 1

    def recur(self, h):
        return self.dot(jax.nn.softmax(h, axis=1), self.U)

    def step(self, state, xw, hw):
        return (xw + hw,)


class NotLinear(LinearCell):
    def coefficients(self, xw):
        return 0.5, xw

    def emit(self, h, xw):
        return (jnp.tanh(h),)


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        (RootOfZero, "NaN or infinity in the gradient of .* on zero vectors"),
        (Growing, "blows up within 1,000 tokens"),
        (BatchMean, "depend on the other texts in its batch"),
        (TimeMean, "depend on what the padding holds"),
        (FixedNoise, "than in a Python loop"),
        (WrongAxis, r"tuned scan than on the plain one \(see the gradient of self.U\).*axis=-1"),
        (NotLinear, "on the parallel scan"),
    ],
)
def test_a_broken_cell_fails_the_check_that_names_its_fault(cell, message):
    with pytest.raises(InputError, match=f"^The cell {cell.__name__} .*{message}"):
        check_cell(cell)


def forgetful_scan(cell, x, update, state, reverse):
    return scan(cell, x, update, cell.initial_state(update.shape[1]), reverse)


def forward_scan(cell, x, update, state, reverse):
    return scan(cell, x, update, state, False)


@pytest.mark.parametrize(
    ("name", "engine", "message"),
    [("passing the state", forgetful_scan, "in two parts"), ("direction", forward_scan, "reversed text")],
)
def test_a_broken_scan_fails_the_checks_that_no_pure_cell_can(name, engine, message, monkeypatch):
    monkeypatch.setattr(check, "scan", engine)
    monkeypatch.setattr(check, "CHECKS", {name: check.CHECKS[name]})
    with pytest.raises(InputError, match=message):
        check_cell(Small)


def test_a_cell_in_a_file_is_blamed_by_its_line(tmp_path):
    path = tmp_path / "my.py"
    path.write_text(
        "from seqlabel.cells.base import Cell\n"
        "class Mine(Cell):\n"
        "    def step(self, state, xw, hw):\n"
        "        return (max(xw.sum(), 0) + hw,)\n"
    )
    with pytest.raises(InputError, match=r"my.py, line 4 \(`return \(max.*jnp.maximum"):
        check_cell(f"{path}:Mine")


@pytest.mark.parametrize(
    ("cell", "message"), [(BatchMean, "other texts in its batch"), (TimeMean, "padding")]
)
def test_a_cell_that_mixes_texts_or_time_steps_is_never_trained(cell, message, reviews):
    with pytest.raises(InputError, match=message):
        seqlabel.fit(*reviews(), cell=cell)
    with pytest.raises(InputError, match=message):
        seqlabel.compare(reviews(), cells=["gru", cell])
