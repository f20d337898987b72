import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

from seqlabel.cells.registry import CELLS, cell_name, find_cell
from seqlabel.cells.shapes import check_shapes
from seqlabel.errors import InputError
from seqlabel.nn.compiling import quick_jit, random_key
from seqlabel.nn.scan import scan

WITHOUT_RECURRENT_MATRIX = {"indrnn", "sru", "mingru", "minlstm", "lru", "rg-lru", "qrnn"}
WITHOUT_RECURRENT_MATRIX |= {"mamba", "gla", "mlstm", "deltanet", "gated-deltanet"}


def outline(name):
    return jax.eval_shape(lambda: CELLS[name](3, 4, nnx.Rngs(0)))


def step(cell, x):
    state = cell.initial_state(len(x))
    return cell.step(state, cell.project(x), cell.recur(state[0]))


@pytest.mark.parametrize("name", CELLS)
def test_each_matrix_is_named_for_weight_drop_and_multiplied_once_in_the_chosen_precision(name):
    cell = outline(name)
    matrices = {key for key, value in nnx.state(cell).items() if value.ndim == 2} - {
        "p",
        "v",
        "conv_weights",
        "log_A",
    }
    assert any(key.startswith("U") for key in matrices) == (name not in WITHOUT_RECURRENT_MATRIX)
    cell.precision = "bfloat16"
    program = str(jax.make_jaxpr(step)(cell, np.zeros((2, 3), np.float32)))
    fixed = name == "lmu"  # its Ā is no parameter, and stays float32
    assert program.count("dot_general") - fixed == program.count("custom_vjp_call") == len(matrices)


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


@pytest.mark.parametrize("name", ["slstm", "minlstm", "rg-lru", "mlstm", "gla", "gated-deltanet", "mamba"])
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


@pytest.mark.parametrize(
    "name",
    ["slstm,heads=3", "gla,heads=0", "deltanet,conv=-1", "mamba,state_size=0", "lem,dt=0", "lmu,order=0"],
)
def test_an_impossible_option_is_named(name):
    option = name.split(",")[1].split("=")[0]
    with pytest.raises(InputError, match=f"ValueError: .*{option}"):
        check_shapes(find_cell(name), hidden=8)


@pytest.mark.parametrize("name", ["gru-before", "mgu", "cornn", "lem"])
def test_recurrent_dropout_reaches_the_second_recurrent_matrix(name):
    """A dropped unit feeds no product, so its row of every recurrent matrix gets no gradient."""
    random = np.random.default_rng(0)
    cell = jax.tree.map(lambda one: random.uniform(-1, 1, one.shape).astype(np.float32), outline(name))
    x, kept = random.normal(size=(5, 1, 3)), np.array([[2.0, 0.0, 2.0, 0.0]])

    def loss(cell):
        return scan(cell, x, np.ones((5, 1, 1), bool), cell.initial_state(1), False, kept)[0].sum()

    matrices = quick_jit(jax.grad(loss))(cell).recurrent_matrices()
    assert [list(one[...].any(axis=1)) for one in matrices.values()] == [[True, False, True, False]] * 2


def test_an_indrnn_unit_past_the_bound_acts_as_at_the_bound_and_still_learns():
    def last_output(u):
        cell = jax.tree.map(lambda one: jnp.ones(one.shape), outline("indrnn"))
        cell.u[...] = u
        return scan(cell, np.ones((3, 1, 3)), np.ones((3, 1, 1), bool), cell.initial_state(1), False)[1][
            0
        ].sum()

    output, gradient = quick_jit(jax.value_and_grad(last_output))(np.array([1.0, 1.2, 5.0, 1.0]))
    assert output == 4 * 12  # 4 (1 + u + u²) at u = 1
    assert list(gradient) == [12] * 4  # 4 (1 + 2u)


def test_initial_values_are_those_of_the_authors_packages():
    """The figures are what the code of sru, recurrentgemma and xlstm draws."""
    names = "sru", "rg-lru", "slstm,heads=2"
    sru, rg_lru, slstm = quick_jit(lambda: [find_cell(n)(64, 512, nnx.Rngs(random_key(0))) for n in names])()
    assert sru.v[...].std() == pytest.approx(0.71, rel=0.05)
    assert 8 * sru.W[...].reshape(64, 3, -1).std(axis=(0, 2)) == pytest.approx([0.71, 0.71, 1], rel=0.05)
    half_life = np.log(2) / (4 * np.log1p(np.exp(-rg_lru.decay[...])))  # with the gate r at one half
    assert np.median(half_life) == pytest.approx(3.4, rel=0.15)
    assert not slstm.U[...].any()
    assert slstm.b[...][[512, 513, 767, 768]] == pytest.approx([5, 2.72, -7, 5], abs=0.01)
