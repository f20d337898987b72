"""The public layer, as a caller's own model uses it."""

import functools
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx
from jax.sharding import AxisType, Mesh, NamedSharding

import seqlabel
from seqlabel import InputError

X = np.random.default_rng(0).normal(size=(4, 6, 3)).astype("f4")
LENGTHS = np.array([6, 0, 1, 4])
assert_close = functools.partial(jax.tree.map, functools.partial(np.testing.assert_allclose, atol=2e-5))


class FastWeights(seqlabel.Cell):
    """A matrix memory, written for a batch of rows."""

    blocks, recurrent_blocks, states = 3, 0, ("h", "memory")

    def __init__(self, inputs, hidden, rngs, heads=2, decay=0.9):
        if hidden % heads:
            raise ValueError("hidden must be a multiple of heads")
        super().__init__(inputs, hidden, rngs)
        self.heads, self.decay = heads, decay

    def initial_state(self, batch):
        size = self.hidden // self.heads
        return jnp.zeros((batch, self.hidden)), jnp.zeros((batch, self.heads, size, size))

    def step(self, state, xw, hw):
        q, k, v = (part.reshape(len(xw), self.heads, -1) for part in jnp.split(jnp.tanh(xw), 3, axis=1))
        memory = self.decay * state[1] + jnp.einsum("bhk,bhv->bhkv", k, v)
        return jnp.einsum("bhk,bhkv->bhv", q, memory).reshape(len(xw), -1), memory


@functools.cache
def layer(cell="gru", **options):
    return jax.device_get(seqlabel.RNN(cell, 3, 4, rngs=nnx.Rngs(0), **options))


def results(rnn, x, lengths):
    def loss(rnn, x):
        found = rnn(x, lengths)
        return sum(jnp.sin(array + 1).sum() for array in jax.tree.leaves(found)), found

    return jax.tree.leaves(jax.grad(loss, (0, 1), has_aux=True)(rnn, x))


@functools.cache
def expected():
    return jax.device_get(jax.jit(results)(layer(bidirectional=True, scan="plain"), X, LENGTHS))


def test_it_equals_a_numpy_loop_whatever_the_padding_holds():
    rnn = layer("elman", bidirectional=True)
    x = np.where((np.arange(6) < LENGTHS[:, None])[..., None], X, np.nan)
    outputs, state = rnn(x, LENGTHS)
    wanted = np.zeros((4, 6, 2, 4))
    for direction, cell in enumerate(rnn.layers[0].cells):
        for row, length in enumerate(LENGTHS):
            h = np.zeros(4)
            for t in range(length)[:: -1 if direction else 1]:
                h = wanted[row, t, direction] = np.tanh(
                    X[row, t] @ cell.W[...] + h @ cell.U[...] + cell.b[...]
                )
            assert_close(state[0][direction][0][row], h)
    assert_close(outputs, wanted.reshape(4, 6, 8))
    assert all(np.isfinite(array).all() for array in jax.jit(results)(rnn, x, LENGTHS))


@pytest.mark.parametrize("cell", ["lstm", FastWeights])
def test_a_stream_read_in_pieces_equals_one_read(cell):
    rnn = layer(cell, layers=2)
    read = jax.jit(lambda x, state: rnn(x, state=state))
    first, state = read(X[:, :3], None)
    nothing, state = read(X[:, :0], state)
    rest, state = read(X[:, 3:], state)
    assert_close((np.concatenate([first, nothing, rest], axis=1), state), read(X, None))


def test_under_vmap_each_model_and_input_gets_its_own_result():
    rnn = layer(bidirectional=True)
    models = jax.tree.map(lambda weights: np.stack([weights / 2, weights]), rnn)
    found = jax.jit(jax.vmap(results, (0, 0, None)))(models, np.stack([-X, X]), LENGTHS)
    assert_close([array[1] for array in found], expected())


@pytest.mark.parametrize(
    ("shape", "kind", "scan"),
    [((4,), AxisType.Auto, "plain"), ((2, 2), AxisType.Auto, "auto"), ((2, 2), AxisType.Explicit, "auto")],
)
def test_under_any_mesh_gradients_are_summed_outside_the_loop(shape, kind, scan, four_devices):
    wanted, rnn = expected(), layer(bidirectional=True, scan=scan)
    mesh = Mesh(four_devices.reshape(shape), ("data", "model")[: len(shape)], axis_types=(kind,) * len(shape))
    x, lengths = jax.device_put((X, LENGTHS), NamedSharding(mesh, jax.P("data")))
    with jax.set_mesh(mesh):
        program = jax.jit(results).lower(rnn, x, lengths).compile()
        assert_close(jax.device_get(program(rnn, x, lengths)), wanted)
    sums = [line for line in program.as_text().splitlines() if " all-reduce" in line]
    assert sums and not any("/while/" in line for line in sums)


def test_a_batch_that_does_not_divide_among_the_devices_still_runs(four_devices):
    rnn = layer(bidirectional=True)
    alone = jax.device_get(jax.jit(results)(rnn, X[:3], LENGTHS[:3]))
    with jax.set_mesh(Mesh(four_devices, ("data",))):
        assert_close(jax.device_get(jax.jit(results)(rnn, X[:3], LENGTHS[:3])), alone)


@pytest.mark.parametrize("check_vma", [True, False])
def test_inside_the_callers_shard_map(check_vma, four_devices):
    wanted, rows, rnn = expected(), jax.P("data"), layer(bidirectional=True)

    def sharded(rnn):
        run = jax.shard_map(
            type(rnn).__call__, in_specs=(jax.P(), rows, rows), out_specs=rows, check_vma=check_vma
        )
        return functools.partial(run, rnn)

    with jax.set_mesh(Mesh(four_devices, ("data",))):
        found = jax.jit(
            lambda rnn, x: results(jax.tree_util.Partial(lambda r, *a: sharded(r)(*a), rnn), x, LENGTHS)
        )
        assert_close(jax.device_get(found(rnn, X)), wanted)


def test_dropout_draws_only_with_rngs():
    rnn = layer(recurrent_dropout=0.5)
    run = jax.jit(lambda seed: rnn(X, rngs=nnx.Rngs(jax.random.key(seed)))[0])
    assert_close(rnn(X)[0], layer()(X)[0])
    assert not np.allclose(run(0), run(1)) and not np.allclose(run(0), rnn(X)[0])


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: layer()(X[0]), r"\[batch, time, 3\], not \[6, 3\]"),
        (lambda: layer()(X, [1, 2]), "4 integers"),
        (lambda: layer()(X, [1, 2, 3, 7]), "from 0 to 6"),
        (lambda: layer()(X, state=layer().initial_state(2)), "state must have the shapes"),
        (lambda: layer(layers=0), "layers must be a whole number"),
        (lambda: layer(zoneout=1.0), "less than 1"),
        (lambda: layer(scan="fast"), "no scan 'fast'"),
        (lambda: layer(scan="parallel")(X), "parallel scan can't run GRU"),
        (lambda: layer(FastWeights, zoneout=0.1), "another shape than its output"),
        (lambda: layer("gru,heads=2"), "no option 'heads'. It takes none"),
        (lambda: layer("slstm,head=2"), "Did you mean 'heads'"),
        (lambda: layer("slstm,heads=1.5"), "takes a whole number"),
        (lambda: layer("cornn,dt=small"), "takes a number"),
        (lambda: layer("cornn,dt"), "each option of a cell once"),
    ],
)
def test_mistakes_are_named_without_flags(mistake, message):
    with pytest.raises(InputError, match=message) as caught:
        mistake()
    assert "--" not in str(caught.value)


def test_it_imports_no_settings_readers_or_text():
    script = "import sys; from seqlabel import RNN; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "seqlabel.nn.rnn" in modules
    assert not {"seqlabel.config", "seqlabel.data", "seqlabel.text", "polars", "llvmlite"} & set(modules)


def test_a_matrix_cell_with_options_passes_its_check_trains_and_loads(reviews, tiny, tmp_path):
    assert "tuned scan" in seqlabel.check_cell(FastWeights)
    texts, labels = reviews()
    cell = f"{__file__}:FastWeights"
    model = seqlabel.fit(texts, labels, cell=f"{cell},heads=4", out=tmp_path / "run", verbose=False, **tiny)
    assert model.evaluate(texts, labels)["accuracy"] > 0.95
    loaded = seqlabel.load(tmp_path / "run", cell=cell)  # the run knows the option
    assert_close(loaded.predict_proba(texts), model.predict_proba(texts))
    with pytest.raises(InputError, match="was trained with the cell"):
        seqlabel.load(tmp_path / "run", cell=f"{cell},heads=2")


def test_parameters_are_matched_among_the_widths_that_a_cell_accepts():
    from seqlabel.cells.registry import find_cell
    from seqlabel.config.model import ModelSettings
    from seqlabel.lab.cells import matching_width
    from seqlabel.model_spec import ModelSpec

    settings = ModelSettings(embedding=9, hidden=6, bidirectional=False)
    spec = ModelSpec(settings, find_cell(FastWeights).with_options(heads=3), 10, 1)
    # A unit has 3 × (9 + 1) parameters in the cell and one in the head, which also has a bias.
    assert [matching_width(spec, 31 * units + 1) for units in (1, 13, 14)] == [3, 12, 15]
