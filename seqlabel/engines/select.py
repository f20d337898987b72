"""Which engine runs a cell. All give the plain scan's numbers; they differ in speed and memory."""

import contextlib
import contextvars
from collections.abc import Iterator

import jax

from seqlabel.cells.base import Cell
from seqlabel.engines.base import Engine, Job
from seqlabel.engines.chunked import Chunked
from seqlabel.engines.cuda.engine import CudaKernel
from seqlabel.engines.kernel.engine import Kernel
from seqlabel.engines.parallel import Parallel
from seqlabel.engines.plain import Plain
from seqlabel.engines.tuned import Tuned
from seqlabel.engines.unrolled import Unrolled
from seqlabel.errors import InputError

# "auto" takes the first that can do the job. On a CPU the tuned scan can do any, and beats the parallel one.
ENGINES: tuple[Engine, ...] = (
    Chunked(("cpu",), chunk=32, span=32, fewest_keys=12),
    Chunked(("gpu", "tpu"), chunk=64, span=1024),
    Kernel(),
    CudaKernel(),
    Tuned(),
    Parallel(),
    Unrolled(),
    Plain(),
)
SCANS = ("auto", *dict.fromkeys(engine.name for engine in ENGINES))

_target: contextvars.ContextVar[str | None] = contextvars.ContextVar("target", default=None)


def choose_engine(scan: str, cell: Cell, job: Job) -> Engine:
    reason: str | None = f"there is none for a {job.platform.upper()}"
    for engine in ENGINES:
        is_wanted = scan in ("auto", engine.name) and job.platform in engine.platforms
        if is_wanted and not (reason := engine.limitation(cell, job)):
            return engine
    raise InputError(f"The {scan} scan can't run {type(cell).__name__}: {reason}. Choose the scan 'auto'.")


def describe_choice(scan: str, cell: Cell, job: Job) -> str:
    """The engine's name and, if "auto" had to pass over a kernel, the reason."""
    chosen = choose_engine(scan, cell, job)
    passed = [engine for engine in ENGINES if engine.name == "kernel" and job.platform in engine.platforms]
    if scan != "auto" or not passed or chosen is passed[0]:
        return chosen.name
    return f"{chosen.name} (no kernel: {passed[0].limitation(cell, job)})"


def current_platform() -> str:
    """That of the mesh or of the default device, which is where JAX will run what is being traced."""
    if target := _target.get():
        return target
    if kind := getattr(jax.sharding.get_abstract_mesh().abstract_device, "device_kind", None):
        return "cpu" if kind == "cpu" else jax.default_backend()
    device = jax.default_device.value
    return getattr(device, "platform", device) or jax.default_backend()


@contextlib.contextmanager
def compiling_for(platform: str) -> Iterator[None]:
    """Choose engines for another platform, to export a program or compile it ahead of time."""
    token = _target.set(platform)
    try:
        yield
    finally:
        _target.reset(token)
