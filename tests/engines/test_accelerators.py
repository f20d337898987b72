"""The accelerators' engines against the plain scan. Without a GPU, the CUDA kernels run in an emulator."""

import ctypes
import dataclasses
import functools
import shutil
import subprocess
import tempfile
from pathlib import Path
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

from seqlabel.cells.registry import CELLS, find_cell
from seqlabel.cells.shapes import small_width
from seqlabel.engines.base import Direction, Job
from seqlabel.engines.cuda import launch, layout
from seqlabel.engines.cuda.engine import CudaKernel
from seqlabel.engines.kernel import ffi, jit
from seqlabel.engines.plain import Plain
from seqlabel.engines.sharding import run_sharded
from seqlabel.engines.unrolled import Unrolled
from seqlabel.nn.arrays import Lookup

API_RUN_ID_GET = 176
ON_GPU = jax.default_backend() == "gpu"
needs_cuda = pytest.mark.skipif(not (ON_GPU or shutil.which("g++")), reason="the emulator needs g++")


@functools.cache
def emulated(source):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "loop.cpp")
        path.write_text(source + 'extern "C" void kernel(void* a) { loop(*(Arguments*)a); }')
        header = Path(__file__).with_name("emulator.h")
        command = ["g++", "-shared", "-fPIC", "-w", "-include", header, path, "-o", path.with_suffix(".so")]
        subprocess.run(command, check=True)
        return ctypes.CDLL(str(path.with_suffix(".so")))


def emulate(loop, arguments, results):
    """Through the real handler. A CPU has no stream, so it asks XLA for the run instead."""
    library = emulated(loop.source)
    names = "kernel", "cuLaunchKernel"
    imports = {name: ctypes.cast(getattr(library, name), ctypes.c_void_p).value for name in names}
    with mock.patch.object(launch, "API_STREAM_GET", API_RUN_ID_GET):
        handler = launch.handler_source(loop, len(results) // len(loop.results))
    return jax.ffi.ffi_call(ffi.register(handler, jit.host(), "cpu", imports), results)(*arguments)


KERNEL = CudaKernel(None if ON_GPU else emulate)


def outline(name, hidden):
    return jax.eval_shape(lambda: find_cell(name)(5, hidden, nnx.Rngs(0)))


def assert_equals_plain(
    engine, name, hidden, lengths, time, regularized=False, recompute=False, directions=2
):
    random, batch = np.random.default_rng(0), len(lengths)

    def noise(like, scale=1.0):
        return (scale * random.uniform(-1, 1, like.shape)).astype(like.dtype)

    def direction():
        cell = outline(name, hidden)
        state = jax.eval_shape(lambda cell: cell.initial_state(batch), cell)
        weights = jax.tree.map(lambda one: noise(one, min(0.5, 2 / hidden**0.5)), cell)
        return weights, tuple(abs(noise(entry)).astype(entry.dtype) for entry in state)

    mask, ids = np.arange(time)[:, None] < np.array(lengths), random.integers(11, size=(time, batch))
    masks = ()
    if regularized:
        zoneout = mask[..., None] & (random.random((time, batch, hidden)) < 0.7)
        masks = zoneout, 2 * (random.random((batch, hidden)) < 0.5).astype("f4")

    def loss(engine, recompute, table, cells):
        layer = tuple(Direction(cell, Lookup(table, ids), state, *masks) for cell, state in cells)
        results = run_sharded(engine, layer, jnp.asarray(mask), recompute)
        return sum(jnp.sin(array.real + 1).sum() for array in jax.tree.leaves(results)), results

    arguments = noise(np.empty((11, 5), "f4")), [direction() for _ in range(directions)]
    with jax.default_matmul_precision("highest"):
        found, expected = (
            jax.tree.leaves(
                jax.jit(jax.grad(functools.partial(loss, *how), (0, 1), has_aux=True))(*arguments)
            )
            for how in ((engine, recompute), (Plain(), False))
        )
    for one, other in zip(found, expected, strict=True):
        assert np.isfinite(other).all()
        np.testing.assert_allclose(one, other, atol=2e-4 * np.abs(other).max(initial=0.1))


@pytest.mark.parametrize("name", CELLS)
def test_the_unrolled_scan_equals_the_plain_one(name, monkeypatch):
    monkeypatch.setattr("seqlabel.engines.unrolled.UNROLL", 8 if ON_GPU or name == "lstm" else 1)
    assert_equals_plain(Unrolled(), name, small_width(find_cell(name)), [11, 0, 1, 6], time=11)


@pytest.mark.skipif(ON_GPU, reason="its devices are CPUs")
@pytest.mark.parametrize("name", ["lstm", "mgu", "lru", "mlstm"])
def test_the_unrolled_scan_equals_the_plain_one_on_four_devices(name, monkeypatch, four_devices):
    monkeypatch.setattr("seqlabel.engines.unrolled.UNROLL", 1)
    with jax.set_mesh(jax.sharding.Mesh(four_devices, ("rows",))):
        assert_equals_plain(Unrolled(), name, 8, [11, 0, 1, 6], time=11, regularized=name == "mgu")


def test_the_unrolled_scan_recomputes_under_zoneout_and_recurrent_dropout():
    assert_equals_plain(Unrolled(), "mgu", 4, [70, 33, 0], time=75, regularized=True, recompute=True)


@needs_cuda
@pytest.mark.parametrize("name", CELLS if ON_GPU else ["lstm", "gru-before", "ligru", "sru"])
def test_the_cuda_kernel_equals_the_plain_scan(name):
    if reason := KERNEL.limitation(outline(name, 40), Job("gpu")):
        assert name not in ("elman", "lstm", "gru", "gru-before", "ligru", "sru")
        pytest.skip(reason)
    assert_equals_plain(KERNEL, name, 40, [5, 0, 1], time=7)


@needs_cuda
@pytest.mark.parametrize(("name", "hidden", "directions"), [("lstm", 128, 1), ("gru", 7, 2)])
def test_the_cuda_kernel_with_several_rows_in_a_block_and_regularizers(name, hidden, directions, monkeypatch):
    monkeypatch.setattr(layout, "BLOCKS", 1)
    assert_equals_plain(KERNEL, name, hidden, [2, 4, 0, 3, 1], 5, regularized=True, directions=directions)


@needs_cuda
@pytest.mark.skipif(ON_GPU, reason="only the emulator can be made to fail safely")
def test_a_launch_that_fails_is_an_error():
    def with_too_little_memory(loop, *arrays):
        return emulate(dataclasses.replace(loop, shared_bytes=0), *arrays)

    with pytest.raises(Exception, match="could not launch"):
        assert_equals_plain(CudaKernel(with_too_little_memory), "lstm", 40, [5, 0, 1], time=7)


@pytest.mark.parametrize(
    ("name", "hidden", "reason"),
    [("lstm", 160, "more recurrent weights"), ("indrnn", 300, "300 wide"), ("lru", 8, "complex64")],
)
def test_the_cuda_kernel_says_why_it_cannot_run_a_cell(name, hidden, reason):
    assert reason in KERNEL.limitation(outline(name, hidden), Job("gpu"))
