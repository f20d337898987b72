"""Refuse a model that cannot fit, before any of it is allocated."""

import math

import jax

from seqlabel.cells.matrix import MatrixCell
from seqlabel.errors import InputError
from seqlabel.limits import memory_bytes
from seqlabel.model_spec import ModelSpec
from seqlabel.series.scaler import Scaled
from seqlabel.text.encoded import Encoded

COPIES = 6  # of each weight: itself, its gradient, two moments, the average and the best


def check_memory(
    spec: ModelSpec, texts: Encoded | Scaled, batch_size: int, devices: list[jax.Device]
) -> None:
    """The estimate is a low one: what it refuses could not have run."""
    numbers = sum(map(math.prod, spec.shapes.values())) + (COPIES - 1) * spec.parameters
    rows = math.ceil(min(batch_size, len(texts)) / len(devices))
    weights, states = 4 * numbers, 4 * rows * _numbers_per_text(spec, int(texts.lengths.max()))
    available = _available(devices)
    if weights + states > available:
        if weights > states:
            inputs = ", --embedding or --vocab-size" if spec.vocabulary else " or --stride"
            remedy = f"--hidden, --layers, --head{inputs}"
        else:
            length = " or --max-length" if spec.vocabulary else ", raise --stride"
            remedy = f"--batch-size{length}, or use --recompute"
        raise InputError(
            f"This training needs at least {(weights + states) / 1e9:,.1f} GB, and the device has "
            f"{available / 1e9:,.1f} GB. Lower {remedy}."
        )


def _numbers_per_text(spec: ModelSpec, length: int) -> int:
    """Of those that a step keeps for its gradient."""
    model, cell = spec.settings, spec.cell.kind
    if model.network == "bag":
        return length + model.hidden + sum(model.head)
    recomputes = model.recompute or issubclass(cell, MatrixCell)
    saved = 2 if recomputes else 2 + cell.blocks + len(cell.states)  # hidden-sized arrays at each step
    per_position = saved * model.hidden * model.directions * model.layers + model.convolution
    return length * per_position + sum(model.head)


def _available(devices: list[jax.Device]) -> float:
    """Bytes for each device. CPU devices share those of their host."""
    own = [device for device in devices if device.process_index == jax.process_index()]
    if limit := (own[0].memory_stats() or {}).get("bytes_limit"):
        return limit
    return memory_bytes() / len(own)
