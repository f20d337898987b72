"""An optimizer, a loss and sample weights from Python."""

import signal

import jax
import numpy as np
import optax
import pytest

import seqlabel
from seqlabel import InputError
from seqlabel.errors import StoppedError
from tests.runs.helpers import at_step, send

CROSS_ENTROPY = optax.softmax_cross_entropy_with_integer_labels


def without(settings, *names):
    return {name: value for name, value in settings.items() if name not in names}


def test_optax_s_adam_and_cross_entropy_train_as_the_built_in_ones_do(reviews, tiny):
    own = {"optimizer": optax.adam(0.05, eps=1e-7), "loss": CROSS_ENTROPY}
    expected = seqlabel.fit(*reviews(), **tiny).results["histories"][0]
    found = seqlabel.fit(*reviews(), **own, **without(tiny, "learning_rate")).results["histories"][0]
    assert [epoch["loss"] for epoch in found] == pytest.approx(
        [epoch["loss"] for epoch in expected], rel=1e-2
    )


def test_they_are_what_trains_and_resuming_needs_them_again(reviews, tiny, tmp_path):
    texts, labels = reviews()
    own = {"optimizer": optax.sgd(1.0), "loss": lambda logits, targets: CROSS_ENTROPY(logits, 1 - targets)}
    own |= {"sample_weight": 1 + np.arange(120) % 3}
    settings = without(tiny, "learning_rate") | {"epochs": 12}
    whole = seqlabel.fit(texts, labels, **own, **settings).results["histories"][0]
    assert whole[-1]["validation_accuracy"] < 0.2
    with (
        at_step(8, send(signal.SIGTERM)),
        pytest.raises(StoppedError, match=r"labels, optimizer=\.\.\., loss="),
    ):
        seqlabel.fit(texts, labels, out=tmp_path, **own, **settings)
    with pytest.raises(InputError, match="began with your own loss"):
        seqlabel.resume(tmp_path, texts, labels, **without(own, "loss"))
    with pytest.raises(InputError, match="sample_weight data has changed"):
        seqlabel.resume(tmp_path, texts, labels, **own | {"sample_weight": np.ones(120)})
    assert (
        seqlabel.resume(tmp_path, texts, labels, **own).results["histories"][0][-1]["loss"]
        == whole[-1]["loss"]
    )


@pytest.mark.parametrize("splits", [{}, {"folds": 2, "test_fraction": 0.2}])
def test_each_weight_stays_with_its_row_through_the_splits(splits, reviews, tiny):
    texts, labels = reviews(300)
    is_true = np.random.default_rng(0).random(300) < 0.25
    labels = np.where(is_true, labels, np.roll(labels, 1))
    settings = (
        tiny | splits | {"sample_weight": np.where(is_true, 1, 1e-4), "validation": reviews(20, seed=1)}
    )
    assert seqlabel.fit(texts, labels, **settings).evaluate(*reviews(seed=2))["accuracy"] > 0.9


def test_a_row_of_weight_zero_takes_no_part(reviews, tiny):
    texts, labels = reviews()
    estimator = seqlabel.Estimator(**tiny).fit(["odd", *texts], ["alien", *labels], [0] + [1] * 120)
    assert estimator.classes_.tolist() == ["bad", "good"]
    np.testing.assert_allclose(
        estimator.predict_proba(texts), seqlabel.fit(texts, labels, **tiny).predict_proba(texts)
    )


@pytest.mark.parametrize(
    ("own", "message"),
    [
        ({"optimizer": optax.adam}, "such as optax.adam"),
        ({"optimizer": optax.adam(0.1), "clip": 2}, "clip has no effect with your own optimizer"),
        ({"optimizer": optax.lbfgs()}, "must work as update"),
        ({"loss": "hinge"}, "loss is a function"),
        ({"loss": lambda *both: jax.numpy.mean(CROSS_ENTROPY(*both))}, "without a mean"),
        ({"loss": CROSS_ENTROPY, "label_smoothing": 0.1}, "label_smoothing has no effect"),
        ({"sample_weight": [1, 2]}, "120 training rows but 2"),
        ({"sample_weight": [1, -1]}, "item 1"),
        ({"sample_weight": [1, np.nan]}, "item 1"),
        ({"sample_weight": "heavy"}, "a number for each row"),
        ({"sample_weight": [0] * 120}, "Every sample weight is zero"),
    ],
)
def test_mistakes_are_named(own, message, reviews):
    with pytest.raises(InputError, match=message):
        seqlabel.fit(*reviews(), **own)
