"""seqlabel in `benchmarks.pixels`, through its public interface."""

import logging
from typing import Any

import numpy as np

import seqlabel


class System:
    def __init__(self, shape: Any, device: str) -> None:
        logging.disable(logging.WARNING)
        self.settings = {"preset": "plain", "scaling": "none", "clip": 1.0, "validation_fraction": 0.0}
        self.settings |= {"cell": shape.cell, "hidden": shape.hidden, "batch_size": shape.batch}
        self.settings |= {"learning_rate": shape.learning_rate, "report": False, "verbose": False}

    def fit(self, x: np.ndarray, labels: np.ndarray, **settings: Any) -> seqlabel.Classifier:
        """Without any test rows, the training rows would be scored."""
        return seqlabel.fit(x, labels, test=(x[:2], labels[:2]), **self.settings, **settings)

    def epoch(self, x: np.ndarray, labels: np.ndarray) -> dict[str, float]:
        return (self.fit(x, labels, epochs=1).results or {})["histories"][0][0]

    def fit_predict(
        self, x: np.ndarray, labels: np.ndarray, unseen: np.ndarray, epochs: int, seed: int
    ) -> list[int]:
        return self.fit(x, labels, epochs=epochs, seed=seed).predict(unseen)
