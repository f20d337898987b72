"""Tasks on numeric series. Each function draws one example of exactly `length` steps."""

from collections.abc import Callable

import numpy as np
from jaxtyping import Float

Example = tuple[Float[np.ndarray, "time channels"], float]  # a series, and its target


def adding(random: np.random.Generator, length: int) -> Example:
    """The sum of two values that a second channel marks, one in each half.

    After Hochreiter and Schmidhuber, 1997, in the form of Le, Jaitly and Hinton, 2015.
    """
    values, marks = random.random(length), np.zeros(length)
    marks[[random.integers(length // 2), random.integers(length // 2, length)]] = 1
    return np.stack([values, marks], axis=1), float(values @ marks)


MAKERS: dict[str, Callable[[np.random.Generator, int], Example]] = {"adding": adding}
