"""Settings of the whole process. The command line makes them; the library never does by itself."""

import atexit
import ctypes
import gc
import os
import platform
from pathlib import Path

M_TRIM_THRESHOLD, M_MMAP_MAX, M_ARENA_MAX = -1, -4, -8  # from glibc's malloc.h
CACHE_BYTES = 500_000_000


def keep_freed_memory() -> None:
    """Have glibc reuse freed memory. Call it before JAX starts its threads.

    On a CPU each step allocates its large buffers anew. Left alone, glibc returns them to the system in
    between, and the step then spends much of its time in page faults.
    """
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(M_MMAP_MAX, 0)
        mallopt(M_TRIM_THRESHOLD, 2**31 - 1)
        mallopt(M_ARENA_MAX, 1)  # a thread's own arena would still map blocks above 64 MB


def cache_compiled_programs() -> None:
    """Let later commands reuse what this one compiles. JAX's own variables take precedence."""
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "seqlabel" / "jax"
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError:
        return
    if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
        os.environ["JAX_COMPILATION_CACHE_DIR"] = str(folder)
        os.environ.setdefault("JAX_COMPILATION_CACHE_MAX_SIZE", str(CACHE_BYTES))
        os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0.1")


def collect_garbage_rarely() -> None:
    """Imports make a million objects that never die. Don't search them again and again, nor at exit."""
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
