"""Pretrained word vectors."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float


class Vectors(NamedTuple):
    """A row for each row of the embedding table: the pretrained vector where one was found, else zeros."""

    table: Float[np.ndarray, "size dim"]
    found: Bool[np.ndarray, " size"]
