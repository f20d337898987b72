"""Refuse a model that cannot fit, before any of it is allocated."""

import math
import os

import jax

from seqlabel.batching.packing import Shape
from seqlabel.errors import InputError
from seqlabel.nn.blueprint import Blueprint

COPIES = 6  # of each weight: itself, its gradient, two moments, the average and the best


def check_memory(blueprint: Blueprint, largest: Shape, devices: list[jax.Device]) -> None:
    model, cell = blueprint.settings, blueprint.cell
    weights = 4 * (sum(map(math.prod, blueprint.shapes.values())) + (COPIES - 1) * blueprint.parameters)
    saved = 2 if model.recompute else 2 + cell.blocks + len(cell.states)  # hidden-sized arrays at each step
    per_position = (
        saved * model.hidden * model.directions * model.layers if model.network == "recurrent" else 1
    )
    states = 4 * largest.time * largest.batch * per_position // len(devices)
    host = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") if hasattr(os, "sysconf") else math.inf
    available = (devices[0].memory_stats() or {}).get("bytes_limit", host)
    if weights + states > available:
        remedy = (
            "--hidden, --embedding or --vocab-size"
            if weights > states
            else "--batch-size or --max-length, or use --recompute"
        )
        raise InputError(
            f"This training needs at least {(weights + states) / 1e9:,.0f} GB, and the device has "
            f"{available / 1e9:,.0f} GB. Lower {remedy}."
        )
