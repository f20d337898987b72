"""One trained network with its tokenizer. A classifier has one, or one for each fold."""

import dataclasses
from pathlib import Path
from typing import Any

import jax
import msgspec
import numpy as np
from jaxtyping import Float

from seqlabel.analysis.calibration import blend
from seqlabel.analysis.metrics import Probabilities
from seqlabel.cells.base import Cell
from seqlabel.config.model import ModelSettings
from seqlabel.data.corpus import Corpus
from seqlabel.errors import InputError
from seqlabel.linear.model import LinearModel
from seqlabel.nn.blueprint import Blueprint, Weights
from seqlabel.prediction.inference import probabilities_of, run_network
from seqlabel.runs.files import read_json, read_weights, write_json, write_weights, writing
from seqlabel.runs.folder import LINEAR, TUNING, WEIGHTS
from seqlabel.text.tokenizer import Tokenizer


class Tuning(msgspec.Struct, kw_only=True):
    """What is settled after the last epoch, on validation data. Its file marks a model as finished."""

    temperature: float = 1.0
    linear_temperature: float = 1.0
    network_weight: float | None = None  # in the blend, if there is one
    thresholds: dict[str, list[float]] = {}  # for "network", "linear" and "blend", with several labels
    best_epoch: int = 0
    history: list[dict[str, Any]] = []
    lengths: dict[str, list[int]] = {}  # of the training texts


@dataclasses.dataclass
class Member:
    tokenizer: Tokenizer
    blueprint: Blueprint
    weights: Weights
    multi_label: bool
    tuning: Tuning = dataclasses.field(default_factory=Tuning)
    linear: LinearModel | None = None

    def outputs(self, texts: Corpus, pooled: bool = False) -> Float[np.ndarray, "texts _"]:
        """The network's logits, or its pooled vectors."""
        return run_network(self.blueprint, self.weights, self.tokenizer.encode(texts.chunks()), pooled)

    def logits(self, texts: Corpus) -> dict[str, Float[np.ndarray, "texts _"]]:
        logits = {"network": self.outputs(texts)}
        return logits | {"linear": self.linear.logits(texts.chunks())} if self.linear else logits

    def probabilities(self, logits: dict[str, np.ndarray]) -> dict[str, Probabilities]:
        """Those of the network and, if there is one, of the linear model and the blend. The last is the answer."""
        temperatures = {"network": self.tuning.temperature, "linear": self.tuning.linear_temperature}
        found = {
            name: probabilities_of(logits[name] / temperatures[name], self.multi_label) for name in logits
        }
        if self.tuning.network_weight is not None:
            found["blend"] = blend(
                found["network"], found["linear"], self.tuning.network_weight, self.multi_label
            )
        return found

    def save_start(self, folder: Path, trained: bool) -> None:
        """The weights come last: once they are there, so is the tokenizer."""
        with writing(folder):
            self.tokenizer.save(folder)
        write_weights(folder / WEIGHTS, self.weights, trained)

    def save_finish(self, folder: Path) -> None:
        write_weights(folder / WEIGHTS, self.weights, trained=True)
        if self.linear:
            with writing(folder / LINEAR):
                self.linear.save(folder / LINEAR)
        write_json(folder / TUNING, self.tuning)

    @staticmethod
    def load(
        folder: Path,
        settings: ModelSettings,
        cell: type[Cell],
        classes: int,
        multi_label: bool,
        untrained: bool = False,
    ) -> "Member":
        tokenizer = Tokenizer.load(folder)
        blueprint = Blueprint(settings, cell, tokenizer.size, count_outputs(classes, multi_label))
        weights, trained = read_weights(folder / WEIGHTS, blueprint.shapes)
        if not (trained or untrained):
            raise InputError(f"No epoch of {folder} has finished yet. Go on with `seqlabel resume`.")
        tuning = read_json(folder / TUNING, Tuning) if (folder / TUNING).exists() else Tuning()
        linear = None if tuning.network_weight is None else LinearModel.load(folder / LINEAR)
        return Member(tokenizer, blueprint, jax.device_put(weights), multi_label, tuning, linear)


def count_outputs(classes: int, multi_label: bool) -> int:
    return 1 if classes == 2 and not multi_label else classes
