import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit, logit, softmax

from seqlabel.objectives import Binary, Multiclass, MultiLabel
from seqlabel.objectives.calibration import tune_thresholds


def draw(rng, logits):
    return (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)


@pytest.mark.parametrize("temperature", [0.2, 3.0])
def test_the_true_temperature_is_recovered(temperature):
    rng = np.random.default_rng(0)
    logits = rng.normal(0, 2, (8000, 4))
    marks = rng.random(logits.shape) < expit(logits)
    for objective, outputs, targets in [
        (Multiclass(4), logits, draw(rng, logits)),
        (MultiLabel(4), logits, marks),
        (Binary(2), logits[:, :1], marks[:, 0] * 1),
    ]:
        found = objective.fit_temperature(outputs * temperature, targets)
        assert found == pytest.approx(temperature, rel=0.06)


@pytest.mark.parametrize("margin", [0.1, 2, 30])
def test_a_few_separated_rows_leave_the_model_alone(margin):
    assert Binary(2).fit_temperature(np.array([[-margin], [margin]] * 2), np.array([0, 1] * 2)) == 1


def test_many_separated_rows_justify_only_so_much_confidence():
    temperature = Binary(2).fit_temperature(np.array([[-1.0], [1.0]] * 49), np.array([0, 1] * 49))
    assert expit(1 / temperature) == pytest.approx(0.99, abs=1e-3)


def test_unseen_labels_are_no_evidence():
    assert Binary(2).fit_temperature(np.full((50, 1), 9.0), np.full(50, -1)) == 1
    assert Multiclass(3).fit_blend(np.eye(3), np.eye(3), np.full(3, -1)) == 0.5


@given(st.integers(0, 999))
def test_no_threshold_has_a_better_f1(seed):
    rng = np.random.default_rng(seed)
    scores = rng.random((60, 1)).round(1).astype(np.float32)
    truth = rng.random((60, 1)) < scores

    def f1(cut):
        return 2 * (truth & (scores >= cut)).sum() / (truth.sum() + (scores >= cut).sum())

    assert f1(tune_thresholds(truth, scores)) == max(map(f1, scores.ravel()))


def test_rare_labels_borrow_the_pooled_threshold():
    truth = np.zeros((20, 3), bool)
    truth[:10, 0] = truth[0, 1] = True
    scores = np.where(truth, [0.3, 0.9, 0], 0.1)
    np.testing.assert_allclose(tune_thresholds(truth, scores), 0.2)
    np.testing.assert_allclose(tune_thresholds(truth[:2], scores[:2]), 0.5)


def test_a_label_that_was_not_learned_is_not_given_to_every_row():
    truth = np.arange(1000)[:, None] < 10
    assert tune_thresholds(truth, np.full((1000, 1), 0.01)) == 0.5


def test_blending_averages_logits():
    a, b = np.random.default_rng(0).uniform(0.01, 0.99, (2, 5, 3))
    np.testing.assert_allclose(MultiLabel(3).blend(a, b, 0.3), expit(0.3 * logit(a) + 0.7 * logit(b)))
    np.testing.assert_allclose(
        Multiclass(3).blend(a, b, 0.3), softmax(0.3 * np.log(a) + 0.7 * np.log(b), axis=1)
    )
    np.testing.assert_allclose(Binary(2).blend(np.eye(2), 1 - np.eye(2), 0.5), 0.5)


def test_the_true_blend_weight_is_recovered():
    rng = np.random.default_rng(0)
    a, b = rng.normal(0, 2, (2, 5000, 3))
    mixed = 0.8 * a + 0.2 * b
    weight = Multiclass(3).fit_blend(softmax(a, 1), softmax(b, 1), draw(rng, mixed))
    assert weight == pytest.approx(0.8, abs=0.03)
    marks = rng.random(a.shape) < expit(mixed)
    assert MultiLabel(3).fit_blend(expit(a), expit(b), marks) == pytest.approx(0.8, abs=0.03)
