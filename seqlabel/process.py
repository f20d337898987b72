"""What concerns the whole process. Only the command line changes its settings; the library never does."""

import atexit
import ctypes
import gc
import os
import platform
from pathlib import Path

CACHE_BYTES = 500_000_000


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


def return_freed_memory() -> None:
    """Hand back what glibc has kept from freed blocks, such as those of the tokenizer's threads."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
