"""The weights that a training starts from."""

import numpy as np

from seqlabel.config.training import TrainingSettings
from seqlabel.nn.blueprint import TABLE, Blueprint, Weights
from seqlabel.nn.compiling import random_key
from seqlabel.text.encoded import Encoded
from seqlabel.text.vectors import Vectors


def initial_weights(
    blueprint: Blueprint, texts: Encoded, vectors: Vectors | None, settings: TrainingSettings
) -> Weights:
    """Random ones, but for the words that have a pretrained vector or else neighbours in `texts`."""
    weights = blueprint.initial_weights(random_key(settings.seed))
    if vectors:  # a word without a vector starts at random or, if it could never learn one, at zero
        others = 0 if blueprint.settings.freeze_vectors else weights[TABLE]
        weights[TABLE] = np.where(vectors.found[:, None], vectors.table, others)
    elif settings.context and TABLE in weights:
        from seqlabel.text.contexts import context_vectors  # SciPy and scikit-learn are slow to import

        rows, width = weights[TABLE].shape
        weights[TABLE] += context_vectors(texts, rows, width, settings.context)
    return weights
