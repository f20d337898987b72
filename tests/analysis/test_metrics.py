import json
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import binomtest
from sklearn import metrics as oracle

from seqlabel.analysis.metrics import decide, groups_from_columns, monitor, score
from seqlabel.errors import InputError


def sample(seed, rows, classes):
    """Coarse probabilities, so that ties are common, and every class present."""
    rng = np.random.default_rng(seed)
    targets = rng.permutation(np.arange(rows) ** 2 // rows % classes)
    targets[:classes] = np.arange(classes)
    weights = rng.integers(1, 5, (rows, classes)) + np.eye(classes)[targets]
    return targets, weights / weights.sum(axis=1, keepdims=True)


def assert_f1_family_matches(scores, targets, decisions):
    assert scores["accuracy"] == pytest.approx(oracle.accuracy_score(targets, decisions))
    for average in ("macro", "weighted", "micro"):
        found = oracle.precision_recall_fscore_support(targets, decisions, average=average, zero_division=0)
        assert scores[f"{average}_f1"] == pytest.approx(found[2])
        if average == "macro":
            assert (scores["macro_precision"], scores["macro_recall"]) == pytest.approx(found[:2])
    table = np.array([list(row.values()) for row in scores["per_class"].values()], dtype=float)
    expected = oracle.precision_recall_fscore_support(targets, decisions, zero_division=np.nan)
    np.testing.assert_allclose(table.T, expected)


@settings(max_examples=12)
@given(st.integers(0, 999), st.integers(12, 60), st.integers(2, 5))
def test_single_label_scores_match_scikit_learn(seed, rows, classes):
    targets, probabilities = sample(seed, rows, classes)
    scores = score(targets, probabilities, "abcde"[:classes])
    assert_f1_family_matches(scores, targets, probabilities.argmax(1))
    truth, ranked = (
        (targets, probabilities[:, 1]) if classes == 2 else (np.eye(classes)[targets], probabilities)
    )
    assert scores["auc"] == pytest.approx(oracle.roc_auc_score(truth, ranked))
    assert scores["average_precision"] == pytest.approx(oracle.average_precision_score(truth, ranked))
    assert scores["loss"] == pytest.approx(oracle.log_loss(targets, probabilities))
    assert scores["confusion"] == oracle.confusion_matrix(targets, probabilities.argmax(1)).tolist()
    assert scores["majority_rate"] == max(np.mean(targets == c) for c in range(classes))
    assert scores["positive_class"] == ("b" if classes == 2 else None)
    wilson = binomtest(round(scores["accuracy"] * rows), rows).proportion_ci(method="wilson")
    assert scores["accuracy_interval"] == pytest.approx(list(wilson), abs=1e-6)
    for name in ("accuracy", "loss", "macro_f1", "auc"):
        assert monitor(name, targets, probabilities) == scores[name]


@pytest.mark.parametrize("thresholds", [None, [0.3, 0.6, 0.99]])
def test_multi_label_scores_match_scikit_learn(thresholds):
    rng = np.random.default_rng(0)
    probabilities = rng.uniform(0.01, 0.9, (200, 3))
    targets = np.asfortranarray(rng.random((200, 3)) < probabilities)
    scores = score(targets, probabilities, "abc", thresholds=thresholds)
    assert_f1_family_matches(scores, targets, probabilities >= (thresholds or 0.5))
    assert scores["auc"] == pytest.approx(oracle.roc_auc_score(targets, probabilities))
    assert scores["loss"] == pytest.approx(oracle.log_loss(targets.ravel(), probabilities.ravel()))
    assert scores["majority_rate"] == np.bincount(targets @ [1, 2, 4]).max() / 200
    assert scores["confusion"] is None


def test_an_unseen_label_is_wrong_and_left_out_of_the_loss():
    scores = score(np.array([0, 1, -1]), np.array([[0.8, 0.2], [0.2, 0.8], [0.1, 0.9]]), "ab")
    assert (scores["accuracy"], scores["unseen_rows"], scores["auc"]) == (2 / 3, 1, 1)
    assert scores["loss"] == pytest.approx(-np.log(0.8))
    assert scores["per_class"]["b"]["precision"] == 0.5
    assert scores["confusion"] == [[1, 0], [0, 1]]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("targets", [[1, 1], [0, 0], [-1, -1], [[False, False], [False, False]]])
def test_undefined_figures_are_none(targets):
    scores = score(np.array(targets), np.array([[0, 1], [0, 1]], np.float32), "ab")
    assert scores["auc"] is None and scores["per_class"]["a"]["precision"] is None
    assert json.loads(json.dumps(scores, allow_nan=False)) == scores


def test_calibration_error_weighs_bins_by_their_rows():
    probabilities = np.array([[0.05, 0.95]] * 3 + [[0.65, 0.35]])
    error = score(np.array([1, 1, 0, 0]), probabilities, "ab")["calibration_error"]
    assert error == pytest.approx(0.75 * (0.95 - 2 / 3) + 0.25 * 0.35)


def test_bias_score_of_a_worked_example():
    targets = np.array([1, 1, 0, 0, 1, 1, 0, 0, 1, 0])
    positive = np.array([0.9, 0.6, 0.7, 0.2, 0.8, 0.4, 0.5, 0.4, 0.65, 0.1])
    groups = groups_from_columns({"who": [*"AAAABBBB", "", ""], "nobody": ["0"] * 10})
    bias = score(targets, np.c_[1 - positive, positive], "ab", groups=groups)["bias"]
    assert bias["score"] == pytest.approx(0.783207, abs=1e-6)
    assert bias["groups"]["who=A"] == {"rows": 4, "subgroup_auc": 0.75, "bpsn_auc": 4 / 6, "bnsp_auc": 1}
    assert bias["groups"]["nobody"]["subgroup_auc"] is None


def test_groups_from_numbers_and_truth_values():
    groups = groups_from_columns({"a": ["0.5", " 1 ", "", "0.49", "NaN"], "b": ["True", "false", "", "", ""]})
    assert {name: np.flatnonzero(rows).tolist() for name, rows in groups.items()} == {"a": [0, 1], "b": [0]}


def test_refusals():
    with pytest.raises(InputError, match="'id' holds 300 different"):
        groups_from_columns({"id": [f"row{n}" for n in range(300)]})
    with pytest.raises(InputError, match="two classes"):
        score(*sample(0, 12, 3), "abc", groups={"g": np.ones(12, bool)})
    with pytest.raises(InputError, match="no labelled rows"):
        score(np.zeros(0, int), np.zeros((0, 2)), "ab")


def test_decide():
    probabilities = np.array([[0.2, 0.7], [0.4, 0.1]])
    assert decide(probabilities, None).tolist() == [1, 0]
    assert decide(probabilities, [0.4, 0.8]).tolist() == [[False, False], [True, False]]


def test_importing_needs_no_slow_library():
    code = "import sys, seqlabel.analysis.report; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert not {"jax", "sklearn", "scipy", "matplotlib"} & set(loaded.split())
