"""What concerns the whole process. Only the command line changes its settings; the library never does."""

import atexit
import contextlib
import ctypes
import gc
import os
import platform
import re
import warnings
from pathlib import Path
from typing import Any

from seqlabel.limits import core_count

CACHE_BYTES = 500_000_000
UNREADABLE = "Error reading persistent compilation cache entry"


def cache_folder(name: str) -> Path:
    """Raises `RuntimeError` for a user without a home."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "seqlabel" / name


def cache_compiled_programs() -> None:
    """Let later commands reuse what this one compiles. JAX's own variables take precedence."""
    if "JAX_COMPILATION_CACHE_DIR" in os.environ:
        return
    try:
        folder = cache_folder("jax")
        folder.mkdir(parents=True, exist_ok=True)
    except (OSError, RuntimeError):
        return
    os.environ["JAX_COMPILATION_CACHE_DIR"] = str(folder)
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0.1")
    _prune(folder)
    _remove_damaged_entries(folder)


def _prune(folder: Path) -> None:
    """Keep the programs used last. Under JAX's own size limit, one missing file stops all caching."""
    with contextlib.suppress(OSError):  # another command may be pruning too
        files, size = {path: path.stat() for path in folder.glob("*-cache")}, 0
        for path in sorted(files, key=lambda path: -max(files[path].st_atime, files[path].st_mtime)):
            if (size := size + files[path].st_size) > CACHE_BYTES:
                path.unlink()


def _remove_damaged_entries(folder: Path) -> None:
    """JAX warns of an entry that it can't read, and compiles again, but writes only where no file is."""
    show = warnings.showwarning

    def show_or_remove(message: Warning | str, *details: Any) -> None:
        if not (damaged := re.match(UNREADABLE + r" for '([\w.-]+)'", str(message))):
            return show(message, *details)
        for path in folder.glob(f"{damaged[1]}-*"):  # it names only the function, so all its programs go
            with contextlib.suppress(OSError):
                path.unlink()

    warnings.filterwarnings("always", UNREADABLE)
    warnings.showwarning = show_or_remove  # type: ignore[assignment]


def limit_threads() -> None:
    """XLA would start a thread for each core of the host, however few a container may use."""
    if core_count() < (os.cpu_count() or 1):
        os.environ.setdefault("PJRT_NPROC", str(core_count()))


def share_gpu_memory() -> None:
    """JAX would reserve three quarters of every GPU at once, whoever else is using it."""
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")


def collect_garbage_rarely() -> None:
    """Imports make a million objects that never die. Don't search them again and again, nor at exit."""
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)


def return_freed_memory() -> None:
    """Hand back what glibc has kept from freed blocks, such as those of the tokenizer's threads."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
