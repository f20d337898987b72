import pytest

from seqlabel.config.lab import CompareSettings
from seqlabel.lab.summary import summarize
from seqlabel.lab.trials import Trial

DIVERGED = Trial(parameters=1, diverged="no")


def runs(validation, tests, seconds=(1.0, 1.0)):
    epoch = {"loss": 0, "validation_loss": 0, "validation_accuracy": validation, "tokens_per_second": 1}
    return [
        Trial(
            parameters=1,
            scores={"validation": {"accuracy": validation, "loss": 1}, "test": {"accuracy": test}},
            history=[epoch | {"seconds": one} for one in seconds],
        )
        for test in tests
    ]


def cells_of(trials):
    points = {name: {number: {"hidden": 1 + number} for number in tried} for name, tried in trials.items()}
    return summarize(trials, CompareSettings(reference="a"), points, [0, 1, 2], "test")["cells"]


def test_validation_alone_picks_the_point_and_a_point_that_diverges_comes_last():
    lucky = [*runs(0.99, [0.99, 0.99]), DIVERGED]
    cell = cells_of({"a": {0: runs(0.7, [0.9] * 3), 1: runs(0.8, [0.5, 0.6, 0.7]), 2: lucky}})["a"]
    assert cell["point"] == {"hidden": 2}
    assert cell["mean"] == pytest.approx(0.6)


@pytest.mark.parametrize(
    ("scores", "verdict"),
    [
        ([0.61, 0.70, 0.81], "better"),
        ([0.41, 0.50, 0.61], "worse"),
        ([0.70, 0.55, 0.72], "no detectable difference"),
        ([0.50, 0.60, 0.70], "no detectable difference"),
        ([0.10, 0.20, 0.30], "worse in each seed, untested"),
    ],
)
def test_verdicts(scores, verdict):
    cells = cells_of({"a": {0: runs(0.5, [0.5, 0.6, 0.7])}, "b": {0: runs(0.5, scores)}})
    assert cells["b"]["difference"]["verdict"] == verdict


def test_an_interval_ends_at_a_perfect_score_and_time_leaves_out_compiling():
    cell = cells_of({"a": {0: runs(0.5, [1.0], seconds=(30, 2)) + runs(0.5, [1.0, 0.9], seconds=(2, 2))}})[
        "a"
    ]
    assert cell["interval"][1] == 1
    assert cell["seconds"] == 4
