"""One trained network with its tokenizer. A classifier has one, or one for each fold."""

import dataclasses
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import jax
import msgspec
import numpy as np
from jaxtyping import Float

from seqlabel.analysis.calibration import blend
from seqlabel.analysis.metrics import Probabilities
from seqlabel.cells.spec import CellSpec
from seqlabel.data.corpus import Corpus
from seqlabel.errors import InputError
from seqlabel.inference.attribution import token_weights
from seqlabel.inference.forward import probabilities_of, run_network
from seqlabel.model_spec import ModelSpec, Weights
from seqlabel.runs.files import (
    RESTORE,
    check_seal,
    read_json,
    read_weights,
    sealing,
    write_json,
    write_weights,
)
from seqlabel.runs.folder import INITIAL, LINEAR, TEXT, TUNING, WEIGHTS
from seqlabel.runs.manifest import RunManifest
from seqlabel.text.tokenizer import Tokenizer

if TYPE_CHECKING:
    from seqlabel.linear.model import LinearModel


Explanation = list[tuple[str, float]]  # each token with its weight
Temperature = Annotated[float, msgspec.Meta(ge=1e-9)]
Share = Annotated[float, msgspec.Meta(ge=0, le=1)]


class Calibration(msgspec.Struct, kw_only=True, forbid_unknown_fields=True):
    """What is settled after the last epoch, on validation data. Its file marks a model as finished."""

    temperature: Temperature = 1.0
    linear_temperature: Temperature = 1.0
    network_weight: Share | None = None  # in the blend, if there is one
    thresholds: dict[str, list[float]] = {}  # for "network", "linear" and "blend", with several labels
    best_epoch: int = 0
    history: list[dict[str, Any]] = []
    lengths: dict[str, list[int]] = {}  # of the training texts


@dataclasses.dataclass
class FoldModel:
    tokenizer: Tokenizer
    spec: ModelSpec
    weights: Weights
    multi_label: bool
    tuning: Calibration = dataclasses.field(default_factory=Calibration)
    linear: "LinearModel | None" = None

    def outputs(self, texts: Corpus, pooled: bool = False) -> Float[np.ndarray, "texts _"]:
        """The network's logits, or its pooled vectors."""
        return run_network(self.spec, self.weights, self.tokenizer.encode(texts.chunks()), pooled)

    def logits(self, texts: Corpus) -> dict[str, Float[np.ndarray, "texts _"]]:
        logits = {"network": self.outputs(texts)}
        if self.linear:
            logits["linear"] = self.linear.logits(texts.chunks())
        return logits

    def probabilities(self, logits: dict[str, np.ndarray]) -> dict[str, Probabilities]:
        """Those of the network, then of any linear model and the blend. The last is the answer."""
        temperatures = {"network": self.tuning.temperature, "linear": self.tuning.linear_temperature}
        found = {
            name: probabilities_of(logits[name] / temperatures[name], self.multi_label) for name in logits
        }
        if self.tuning.network_weight is not None:
            found["blend"] = blend(
                found["network"], found["linear"], self.tuning.network_weight, self.multi_label
            )
        return found

    def explain(self, texts: Corpus, classes: np.ndarray) -> list[Explanation]:
        """For each text, how far each token moved the network towards that text's entry of `classes`."""
        encoded = self.tokenizer.encode(texts.chunks())
        pushes = token_weights(self.spec, self.weights, encoded, classes, self.multi_label)
        return [
            list(zip(self.tokenizer.tokens(text), (push / self.tuning.temperature).tolist(), strict=True))
            for text, push in zip(texts.texts, pushes, strict=True)
        ]

    def save_text(self, folder: Path) -> None:
        with sealing(folder / TEXT) as draft:
            self.tokenizer.save(draft)

    def save_initial(self, folder: Path) -> None:
        write_weights(folder / INITIAL, self.weights)

    def save_trained(self, folder: Path) -> None:
        write_weights(folder / WEIGHTS, self.weights)
        if self.linear:
            with sealing(folder / LINEAR) as draft:
                self.linear.save(draft)
        write_json(folder / TUNING, self.tuning)

    @staticmethod
    def load(folder: Path, record: RunManifest, cell: CellSpec, weights_file: str = WEIGHTS) -> "FoldModel":
        check_seal(folder / TEXT)
        tokenizer = Tokenizer.load(folder / TEXT)
        spec = spec_of(record, cell, tokenizer.size)
        weights = read_weights(folder / weights_file, spec.shapes)
        member = FoldModel(tokenizer, spec, jax.device_put(weights), record.multi_label)
        if (folder / TUNING).exists():
            member.tuning = read_json(folder / TUNING, Calibration)
            if not member.tuning.best_epoch:
                raise InputError(f"{folder / TUNING} is damaged (it names no best epoch). {RESTORE}")
        if member.tuning.network_weight is not None:
            check_seal(folder / LINEAR)
            from seqlabel.linear.model import LinearModel  # SciPy is slow to import

            member.linear = LinearModel.load(folder / LINEAR)
        widths = [len(thresholds) for thresholds in member.tuning.thresholds.values()]
        if member.linear:
            widths += member.linear.biases.shape
        if any(width != spec.outputs for width in widths):
            raise InputError(
                f"The thresholds or the linear model in {folder} don't fit the classes. {RESTORE}"
            )
        return member


def spec_of(record: RunManifest, cell: CellSpec, vocabulary: int) -> ModelSpec:
    settings, classes = record.resolved().model, len(record.classes)
    return ModelSpec(settings, cell, vocabulary, 1 if classes == 2 and not record.multi_label else classes)
