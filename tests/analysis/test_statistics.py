import json

import numpy as np
import pytest
from scipy import stats

from seqlabel.analysis.statistics import compare, holm, summarize


def test_intervals_and_p_values_match_scipy():
    a, b, c = np.random.default_rng(0).normal([[0.8], [0.85], [0.8]], 0.02, (3, 5))
    found = compare({"a": a, "b": b, "c": c}, "a")
    assert found["a"]["interval"] == pytest.approx(list(stats.ttest_1samp(a, 0).confidence_interval()))
    assert found["a"]["difference"] is None
    paired = stats.ttest_rel(b, a)
    assert found["b"]["difference"]["interval"] == pytest.approx(list(paired.confidence_interval()))
    assert found["b"]["difference"]["p_value"] == pytest.approx(2 * paired.pvalue)
    assert found["c"]["difference"]["p_value"] == pytest.approx(stats.ttest_rel(c, a).pvalue)


def test_holm_keeps_the_order_and_stops_at_one():
    corrected = holm({"a": 0.04, "b": 0.01, "c": 0.035, "d": 0.7, "e": 0.6})
    assert corrected == pytest.approx({"a": 0.14, "b": 0.05, "c": 0.14, "d": 1, "e": 1})


def test_one_seed_has_no_interval():
    assert summarize([0.5]) == {"mean": 0.5, "interval": None, "runs": 1, "missing": 0}
    assert compare({"a": [0.5], "b": [0.7]}, "a")["b"]["difference"]["p_value"] is None


@pytest.mark.parametrize(("lead", "p_value"), [(0, 1), (0.1, 0.25)])
def test_identical_differences_are_not_certainty(lead, p_value):
    runs = np.array([0.1, 0.2, 0.7])
    assert compare({"a": runs, "b": runs + lead}, "a")["b"]["difference"]["p_value"] == p_value


@pytest.mark.filterwarnings("error")
def test_diverged_runs_drop_their_pair_and_are_counted():
    found = compare({"a": [0.1, None, 0.5, 0.2], "b": [0.2, 0.9, 0.8, np.nan], "c": [None] * 4}, "a")
    assert (found["b"]["missing"], found["b"]["difference"]["runs"]) == (1, 2)
    assert found["b"]["difference"]["mean"] == pytest.approx(0.2)
    assert found["c"]["mean"] is None
    assert json.loads(json.dumps(found, allow_nan=False)) == found
