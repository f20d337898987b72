"""Properties of the whole network. The cells' own numbers are tested against oracles in tests/cells."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

from seqlabel.cells.registry import find_cell
from seqlabel.config.settings import Settings
from seqlabel.inference.forward import run_network
from seqlabel.model_spec import ModelSpec
from seqlabel.nn.arrays import Tokens
from seqlabel.nn.compiling import random_key
from seqlabel.nn.dropout import drop_channels, drop_weights, zoneout
from seqlabel.nn.pooling import Convolution, Pooling
from seqlabel.text.encoded import Encoded

WORDS = 9
MODELS = {
    "last": {"bidirectional": True, "layers": 2, "residual": True, "layer_norm": True},
    "mean": {"pooling": "mean", "cell": "gru-before", "head": [3]},
    "max": {"pooling": "max", "cell": "mingru", "scan": "parallel", "bidirectional": True},
    "convolution": {"pooling": "mean-max", "convolution": 3, "convolution_width": 3, "bidirectional": True},
    "attention": {"pooling": "attention", "cell": "sru", "zoneout": 0.2, "scan": "plain"},
    "bag": {"network": "bag"},
}


def build(**settings):
    model = Settings.of({"preset": "plain", "embedding": 5, "hidden": 4} | settings).model
    spec, random = ModelSpec(model, find_cell(model.cell), WORDS, 3), np.random.default_rng(0)
    shapes = spec.shapes
    return spec, {name: random.normal(0, 0.5, shapes[name]).astype("f4") for name in sorted(shapes)}


def tokens_of(texts, time, padding=0):
    ids = np.full((time, len(texts)), padding)
    for column, text in enumerate(texts):
        ids[: len(text), column] = text
    return Tokens(np.arange(WORDS)[:, None], ids), np.arange(time)[:, None] < [len(text) for text in texts]


@functools.partial(jax.jit, static_argnums=0)
def logits_and_gradient(spec, weights, tokens, seed=None):
    def total(weights):
        logits = spec.assemble(weights)(*tokens, None if seed is None else nnx.Rngs(random_key(seed)))
        return jnp.sin(logits).sum(), logits

    gradient, logits = jax.grad(total, has_aux=True)(weights)
    return logits, gradient


@pytest.mark.parametrize("name", MODELS)
def test_a_text_is_independent_of_its_batch_and_padding_and_short_ones_are_finite(name):
    spec, weights = build(**MODELS[name])
    texts = [[3, 4, 5, 6, 2, 8, 7], [], [5], [1, 1, 1], [2, 7] * 9]
    together, gradient = logits_and_gradient(spec, weights, tokens_of(texts, time=27, padding=6))
    assert all(np.isfinite(value).all() for value in [together, *gradient.values()])
    forward = jax.jit(lambda tokens: spec.assemble(weights)(*tokens))
    alone = np.concatenate([forward(tokens_of([text], time=18)) for text in texts])
    np.testing.assert_allclose(together, alone, atol=1e-5)
    assert len(np.unique(alone.round(4), axis=0)) == len(texts)


@pytest.mark.parametrize("cell", ["lstm", "sru"])
def test_the_tuned_scan_equals_the_plain_one_under_every_regularizer(cell):
    rates = "dropout word_dropout vector_dropout layer_dropout recurrent_dropout weight_drop zoneout"
    settings = dict.fromkeys(rates.split(), 0.2) | {"cell": cell, "layers": 2, "pooling": "mean"}
    tokens = tokens_of([[3, 4, 5, 6, 2, 8, 7, 1, 2, 3], [5, 2]], time=19)
    plain = logits_and_gradient(*build(scan="plain", **settings), tokens, 1)
    tuned = logits_and_gradient(*build(scan="tuned", **settings), tokens, 1)
    jax.tree.map(functools.partial(np.testing.assert_allclose, atol=1e-5), tuned, plain)
    assert not np.allclose(tuned[0], logits_and_gradient(*build(scan="tuned", **settings), tokens, 2)[0])


def test_recomputation_over_several_chunks_equals_the_plain_scan():
    tokens, settings = (
        tokens_of([[3, 4, 5, 6, 7] * 14, [5] * 33], time=100),
        {"bidirectional": True, "pooling": "mean"},
    )
    results = [
        logits_and_gradient(*build(**how, **settings), tokens)
        for how in ({"recompute": True}, {"scan": "plain"})
    ]
    jax.tree.map(functools.partial(np.testing.assert_allclose, atol=1e-5), *results)


def test_the_plain_scan_has_forward_mode_and_second_derivatives():
    spec, weights = build(scan="plain", cell="elman")
    name, tokens = "encoder.layers.0.cells.0.b", tokens_of([[3, 4, 5]], time=3)
    gradient_of = jax.jit(jax.grad(lambda b: spec.assemble(weights | {name: b})(*tokens).sum()))
    curvature = jax.jit(jax.jacfwd(gradient_of))(weights[name])
    differences = [
        (gradient_of(weights[name] + h) - gradient_of(weights[name] - h)) / 0.02 for h in 0.01 * np.eye(4)
    ]
    np.testing.assert_allclose(curvature, differences, atol=2e-3)


def test_recomputation_needs_far_less_memory_on_long_texts():
    def temporary_bytes(recompute):
        spec, weights = build(hidden=32, recompute=recompute)
        program = logits_and_gradient.lower(spec, weights, tokens_of([[1]] * 8, time=2048)).compile()
        return program.memory_analysis().temp_size_in_bytes

    assert temporary_bytes(True) < temporary_bytes(False) / 5


def test_bfloat16_products_are_close_and_keep_float32_gradients():
    tokens = tokens_of([[3, 4, 5, 6, 2, 8, 7], [5, 1]], time=8)
    exact, exact_gradient = logits_and_gradient(*build(), tokens)
    rounded, gradient = logits_and_gradient(*build(precision="bfloat16"), tokens)
    assert 0 < abs(exact - rounded).max() < 0.02
    for name, value in gradient.items():
        assert value.dtype == jnp.float32
        assert np.linalg.norm(value - exact_gradient[name]) < 0.03 * np.linalg.norm(exact_gradient[name])


def test_several_layers_read_a_text_in_two_pieces_as_in_one():
    spec, weights = build(layers=2)
    x = np.random.default_rng(0).normal(size=(6, 2, 5)).astype("f4")
    encode = jax.jit(
        lambda x, states: spec.assemble(weights).encoder.encode(x, jnp.ones(x.shape[:2], bool), states)
    )
    whole, first = encode(x, None), encode(x[:3], None)
    second = encode(x[3:], first.states)
    np.testing.assert_allclose(np.concatenate([first.outputs, second.outputs]), whole.outputs, atol=1e-6)
    jax.tree.map(functools.partial(np.testing.assert_allclose, atol=1e-6), second.states, whole.states)


def test_the_backward_direction_is_a_forward_run_on_the_reversed_text():
    spec, weights = build(bidirectional=True)
    weights |= {
        name.replace("cells.0", "cells.1"): value for name, value in weights.items() if "cells.0" in name
    }

    @jax.jit
    def outputs(tokens):
        network = spec.assemble(weights)
        return network.encoder.encode(network.embedding(tokens[0]), tokens[1]).outputs

    both = outputs(tokens_of([[3, 4, 5, 6, 7], [7, 6, 5, 4, 3]], time=11, padding=2))[:5]
    np.testing.assert_allclose(both[:, 0, 4:], both[::-1, 1, :4], atol=1e-6)


def test_pooling_and_convolution_match_numpy():
    x, lengths = np.random.default_rng(0).normal(size=(5, 2, 3)).astype("f4"), [4, 1]
    mask = jnp.asarray(np.arange(5)[:, None] < lengths)
    expected = [np.concatenate([x[:n, i].mean(0), x[:n, i].max(0)]) for i, n in enumerate(lengths)]
    np.testing.assert_allclose(Pooling("mean-max", 3, nnx.Rngs(0))(jnp.asarray(x), mask), expected, atol=1e-6)

    convolution = Convolution(3, 2, width=2, rngs=nnx.Rngs(0))
    outputs, windows = convolution(jnp.asarray(x), mask)
    first, second = np.split(np.asarray(convolution.window.kernel[...]), 2)
    assert windows.sum(axis=0).tolist() == [3, 1]
    np.testing.assert_allclose(outputs[:3, 0], x[:3, 0] @ first + x[1:4, 0] @ second, atol=1e-5)
    np.testing.assert_allclose(outputs[0, 1], x[0, 1] @ first, atol=1e-5)


def test_channel_and_recurrent_masks_are_constant_over_time_and_new_at_each_step():
    rngs, ones = nnx.Rngs(random_key(0)), jnp.ones((6, 8, 4))
    spec, weights = build(recurrent_dropout=0.5, cell="elman-relu", embedding=4)
    copying = {"U": np.eye(4), "W": np.zeros((4, 4)), "b": np.zeros(4)}  # each step multiplies by the mask
    weights |= {f"encoder.layers.0.cells.0.{name}": value.astype("f4") for name, value in copying.items()}
    encoder, doublings = spec.assemble(weights).encoder, 2.0 ** np.arange(6)[:, None, None]
    for draw in (
        lambda: drop_channels(ones, 0.5, rngs),
        lambda: encoder.encode(ones, jnp.ones((6, 8), bool), (((ones[0],),),), rngs).outputs / doublings,
    ):
        first, second = np.asarray(draw()), np.asarray(draw())
        assert (first == first[0]).all() and set(first.flat) == {0, 2}
        assert (first != second).any() and (first[:, 0] != first[:, 1:].swapaxes(0, 1)).any()


def test_weight_drop_thins_every_recurrent_matrix_of_a_copy():
    spec, weights = build(cell="gru-before", hidden=16)
    cell = spec.assemble(weights).encoder.layers[0].cells[0]
    dropped = drop_weights(cell, 0.5, nnx.Rngs(random_key(0)))
    zeros = [np.mean(matrix[...] == 0) for matrix in (dropped.U, dropped.U_n, dropped.W, cell.U)]
    assert zeros == pytest.approx([0.5, 0.5, 0, 0], abs=0.1)


def test_zoneout_predicts_with_the_mean_of_its_training_masks():
    mask = jnp.array([[True], [False]])
    drawn = zoneout(mask, 4000, 0.25, nnx.Rngs(random_key(0))).mean(axis=-1, keepdims=True)
    np.testing.assert_allclose(drawn, zoneout(mask, 4000, 0.25, None), atol=0.03)
    assert drawn[1] == 0


@pytest.mark.parametrize("name", ["last", "convolution", "max", "bag"])
def test_many_texts_in_blocks_get_the_logits_of_the_network(name):
    spec, weights = build(**MODELS[name])
    random = np.random.default_rng(0)
    texts = [random.integers(1, WORDS, length).tolist() for length in random.integers(0, 16, 2100)]
    lengths = np.array([len(text) for text in texts])
    encoded = Encoded(np.concatenate(texts).astype(np.uint16), np.cumsum([0, *lengths]), lengths)
    expected = jax.jit(lambda tokens: spec.assemble(weights)(*tokens))(tokens_of(texts, time=16))
    np.testing.assert_allclose(run_network(spec, weights, encoded), expected, atol=1e-5)
