"""A forked child has none of its parent's threads, and JAX and polars would wait for theirs for ever."""

import contextlib
import os
import re
from pathlib import Path

from seqlabel.errors import SeqlabelError

POOL_THREAD = re.compile(r"XLA|polars-\d")  # neither library has a public way to ask whether its pool runs


class _Pools:
    were_running = False  # at the last fork
    are_lost = False


def check_not_forked() -> None:
    if _Pools.are_lost:
        raise SeqlabelError(
            "This process was forked after its parent had started JAX or polars, as reading, training and "
            "predicting do, and so it would hang. Let the parent do no more than seqlabel.load before it "
            'forks, or start the workers with multiprocessing.get_context("spawn").'
        )


def _before_fork() -> None:
    for name in Path("/proc/self/task").glob("*/comm"):
        with contextlib.suppress(OSError):  # the thread may have ended
            _Pools.were_running |= bool(POOL_THREAD.search(name.read_text(errors="replace")))


def _in_child() -> None:
    _Pools.are_lost = _Pools.were_running


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_child=_in_child)
