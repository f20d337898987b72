"""The weights that a training starts from."""

from typing import Any

import numpy as np

from seqlabel.config.training import TrainingSettings
from seqlabel.model_spec import TABLE, ModelSpec, Weights
from seqlabel.nn.compiling import random_key
from seqlabel.text.encoded import Encoded
from seqlabel.text.vectors import Vectors
from seqlabel.training.inputs import Sequences

PRETRAINED_SHARE = 2 / 3  # of a first vector that has both kinds


def initial_weights(
    spec: ModelSpec, texts: Sequences, vectors: Vectors | None, settings: TrainingSettings
) -> Weights:
    """Random ones, but for what is known of the words."""
    weights: dict[str, Any] = spec.initial_weights(random_key(settings.seed))
    if not isinstance(texts, Encoded):
        return weights
    frozen = spec.settings.freeze_vectors
    if settings.context and TABLE in weights and not frozen:
        weights[TABLE] = _with_contexts(np.asarray(weights[TABLE]), texts, vectors, settings.context)
    elif vectors:  # a word without a vector starts at random or, if it could never learn one, at zero
        weights[TABLE] = np.where(vectors.found[:, None], vectors.table, 0 if frozen else weights[TABLE])
    return weights


def _with_contexts(table: np.ndarray, texts: Encoded, vectors: Vectors | None, window: int) -> Any:
    from seqlabel.text.contexts import SCALE, context_vectors  # SciPy and scikit-learn are slow to import

    table = table + context_vectors(texts, len(table), table.shape[1], window)
    if vectors:  # sources differ tenfold in the size of their numbers
        pretrained = vectors.table[vectors.found]
        pretrained *= SCALE / (np.sqrt(np.square(pretrained).mean()) or 1)
        table[vectors.found] += PRETRAINED_SHARE * (pretrained - table[vectors.found])
    return table
