import numpy as np
import pytest


@pytest.fixture(scope="session")
def waves():
    """Makes series of two channels and unequal lengths, whose first channel has a peak or a dip."""

    def make(rows=60, seed=0):
        random, series = np.random.default_rng(seed), []
        labels = [("dip", "peak")[row % 2] for row in range(rows)]
        for label in labels:
            series.append(random.normal([0, 100], [0.1, 5], (random.integers(8, 13), 2)))
            series[-1][random.integers(len(series[-1])), 0] += 3 if label == "peak" else -3
        return series, labels

    return make


@pytest.fixture(scope="session")
def small(tiny):
    return {name: value for name, value in tiny.items() if name != "embedding"} | {"verbose": False}


@pytest.fixture(scope="session")
def write_ts():
    def write(path, series, labels, header="@classLabel true"):
        channels = [[",".join(map(repr, channel)) for channel in one.T.tolist()] for one in series]
        lines = [":".join([*own, str(label)]) for own, label in zip(channels, labels, strict=True)]
        path.write_text("\n".join([header, "@data", *lines]))
        return str(path)

    return write
