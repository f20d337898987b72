"""A TensorFlow Datasets image set as series of pixels."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from seqlabel.config.reading import ReadingSettings
from seqlabel.data.table import Table
from seqlabel.series.values import Row, series_table


def image_table(name: str, examples: Iterable[tuple[Any, Any]], settings: ReadingSettings) -> Table:
    """From (image, label) pairs. A step is a pixel, row after row, or as many values as --channels says."""

    def rows() -> Iterator[Row]:
        for number, (image, label) in enumerate(examples, 1):
            pixels = np.asarray(image, np.float64)
            yield Row(number, pixels.reshape(-1, 1 if settings.channels else pixels.shape[-1]), [label])

    return series_table(name, rows(), "row", settings)
