import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

from seqlabel.cells.registry import CELLS, cell_name, find_cell
from seqlabel.errors import InputError
from seqlabel.nn.compiling import quick_jit
from seqlabel.nn.scan import scan

WITHOUT_RECURRENT_MATRIX = {"indrnn", "sru", "mingru", "minlstm", "lru", "rg-lru"}


def outline(name):
    return jax.eval_shape(lambda: CELLS[name](3, 4, nnx.Rngs(0)))


def step(cell, x):
    state = cell.initial_state(len(x))
    return cell.step(state, cell.project(x), cell.recur(state[0]))


@pytest.mark.parametrize("name", CELLS)
def test_each_matrix_is_named_for_weight_drop_and_multiplied_once_in_the_chosen_precision(name):
    cell = outline(name)
    matrices = {key for key, value in nnx.state(cell).items() if value.ndim == 2} - {"p", "v"}
    assert any(key.startswith("U") for key in matrices) == (name not in WITHOUT_RECURRENT_MATRIX)
    cell.precision = "bfloat16"
    program = str(jax.make_jaxpr(step)(cell, np.zeros((2, 3), np.float32)))
    assert program.count("dot_general") == program.count("custom_vjp_call") == len(matrices)


@pytest.mark.parametrize("name", ["layer-norm-lstm", "ligru"])
def test_a_normalized_cell_starts_with_small_gradients_over_a_thousand_steps(name):
    """Layer norm keeps outputs small whatever happens, so only the gradient shows chaos."""

    def gradients(x):
        def loss(cell):
            return scan(cell, x, np.ones((1000, 3, 1), bool), cell.initial_state(3), False)[1][0].sum()

        return jax.grad(loss)(CELLS[name](16, 64, nnx.Rngs(jax.random.key(0, impl="unsafe_rbg"))))

    x = np.random.default_rng(0).uniform(-0.05, 0.05, (1000, 3, 16))
    x[:, 1], x[:, 2] = 0, x[0, 2]  # a text of zero vectors, and a text of one word
    assert all(np.abs(one).max() < 100 for one in jax.tree.leaves(quick_jit(gradients)(x)))


@pytest.mark.parametrize("name", ["slstm", "minlstm", "rg-lru"])
def test_saturated_gates_give_finite_gradients(name):
    cell = jax.tree.map(lambda one: np.ones(one.shape, np.float32), outline(name))
    x = np.array([[-100.0] * 3, [100.0] * 3], np.float32)
    results = quick_jit(jax.value_and_grad(lambda cell: jnp.sum(step(cell, x)[0])))(cell)
    assert all(np.isfinite(one).all() for one in jax.tree.leaves(results))


def test_built_in_names_and_classes_stand_for_each_other():
    assert [cell_name(find_cell(name.upper())) for name in CELLS] == list(CELLS)
    assert find_cell("seqlabel.cells.light:MGU").kind is CELLS["mgu"]


@pytest.mark.parametrize(
    ("name", "source", "message"),
    [
        ("lsmt", "", "Did you mean 'lstm'"),
        ("gone.py:Mine", "", "Could not load the cell gone.py:Mine"),
        ("my.py:Mine", "x = 1\ny = z", r"\(line 2\): NameError"),
        ("my.py:Mine", "class Mines: pass", "defines no 'Mine'. Did you mean 'Mines'"),
        ("my.py:Mine", "class Mine: pass", "subclass of seqlabel.Cell"),
    ],
)
def test_a_name_that_leads_to_no_cell_is_explained(name, source, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "my.py").write_text(source)
    with pytest.raises(InputError, match=message):
        find_cell(name)
