"""Random layers and inputs, and all results and gradients of an engine on them."""

import functools
from typing import Any, NamedTuple

import jax
import numpy as np
from flax import nnx

from seqlabel.cells.registry import find_cell
from seqlabel.engines.base import Direction, Projected
from seqlabel.engines.kernel.engine import Kernel
from seqlabel.engines.plain import Plain

WORDS = 7


class Case(NamedTuple):
    cells: list
    x: Any  # [time, batch, inputs], or with `ids` [words, inputs]
    states: list
    ids: Any
    mask: Any
    zoneout: Any
    recurrent_mask: Any
    cotangents: Any


def random_case(
    cell, *, inputs=3, hidden=21, time=6, batch=7, directions=1, seed=0, lengths=None, words=False,
    zoneout=None, recurrent_dropout=False, precision="float32",
):  # fmt: skip
    """Every weight is random, so that no zero hides a mistake. There is a full row and an empty one."""
    random = np.random.default_rng(seed)

    def normal(like, scale=1.0):
        return (scale * random.normal(size=getattr(like, "shape", like))).astype(np.float32)

    outline = jax.eval_shape(lambda: find_cell(cell)(inputs, hidden, nnx.Rngs(0)))
    outline.precision = precision
    state = jax.eval_shape(lambda cell: cell.initial_state(batch), outline)
    weight = functools.partial(normal, scale=0.7 / max(hidden, 4) ** 0.5)
    cells = [jax.tree.map(weight, outline) for _ in range(directions)]
    states = [tuple(0.5 + abs(normal(entry, 0.3)) for entry in state) for _ in cells]
    if lengths is None:
        lengths = random.permutation([time, 0, *random.integers(0, time + 1, batch)][:batch])
    mask = np.arange(time)[:, None] < np.array(lengths, int)
    update = {
        None: None,
        "units": mask[..., None] & (random.random((time, batch, hidden)) < 0.7),
        "share": mask[..., None] * np.float32(0.7),
    }[zoneout]
    return Case(
        cells,
        normal((WORDS, inputs) if words else (time, batch, inputs)),
        states,
        random.integers(WORDS, size=(time, batch)) if words else None,
        mask,
        update,
        np.float32(1.5) * (random.random((batch, hidden)) < 0.7) if recurrent_dropout else None,
        (normal((time, batch, hidden * directions)), tuple(tuple(map(normal, state)) for _ in cells)),
    )


def run(engine, case, recompute=False):
    def direction(cell, state):
        x = case.x
        if case.ids is not None:
            x = Projected(cell.project(x), case.ids) if engine.takes_projected else x[case.ids]
        return Direction(cell, x, state, case.zoneout, case.recurrent_mask)

    return engine.run(tuple(map(direction, case.cells, case.states)), case.mask, recompute)


def differentiate(engine, case, recompute=False):
    """The outputs and last states, and the gradients of the cells, the input and the first states."""

    def function(cells, x, states):
        return run(engine, case._replace(cells=cells, x=x, states=states), recompute)

    results, pull_back = jax.vjp(function, case.cells, case.x, case.states)
    return results, pull_back(case.cotangents)


def compiled(engine, recompute=False):
    return jax.jit(functools.partial(differentiate, engine, recompute=recompute))


on_plain, on_kernel = compiled(Plain()), compiled(Kernel())


def assert_close(found, expected, tolerance=2e-5):
    """Within a share of each array's largest element, with NaN and infinity in the same places."""
    assert jax.tree.structure(found) == jax.tree.structure(expected)
    for (path, one), other in zip(jax.tree.leaves_with_path(found), jax.tree.leaves(expected), strict=True):
        one, other = np.asarray(one), np.asarray(other)
        scale = np.abs(other[np.isfinite(other)]).max(initial=1e-3)
        np.testing.assert_allclose(one, other, 0, tolerance * scale, strict=True, err_msg=str(path))


def assert_identical(found, expected):
    for one, other in zip(jax.tree.leaves(found), jax.tree.leaves(expected), strict=True):
        assert np.asarray(one).tobytes() == np.asarray(other).tobytes()
