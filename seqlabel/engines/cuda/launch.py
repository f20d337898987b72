"""Compiles a loop with NVRTC, and gives XLA a handler that launches it on XLA's own stream.

The offsets are those of jaxlib's include/xla/ffi/api/c_api.h on a 64-bit machine, which XLA keeps stable.
"""

import ctypes
import functools
import hashlib
from collections.abc import Sequence
from typing import Any

import jax
from jaxtyping import Array
from llvmlite import ir

from seqlabel.engines.cuda.layout import THREADS
from seqlabel.engines.cuda.source import Loop
from seqlabel.engines.kernel import ffi, jit
from seqlabel.engines.kernel.emitter import BYTE, INT32, INT64, POINTER
from seqlabel.errors import SeqlabelError

API_ERROR_CREATE, API_STREAM_GET = 48, 80
INTERNAL_ERROR = 13
# Division and roots to two units in the last place, as XLA has them.
OPTIONS = (b"--std=c++17", b"--prec-div=false", b"--prec-sqrt=false")


def launch(
    loop: Loop, arguments: Sequence[Array], results: Sequence[jax.ShapeDtypeStruct]
) -> Sequence[Array]:
    name = _register(loop, directions=len(results) // len(loop.results))
    return jax.ffi.ffi_call(name, results, vmap_method="sequential")(*arguments)


def compile_loop(source: str, capability: str) -> bytes:
    """The machine code for a compute capability such as "9.0". It needs no GPU."""
    from cuda.bindings import nvrtc

    program = _checked(nvrtc.nvrtcCreateProgram(source.encode(), b"loop.cu", 0, [], []))
    try:
        options = [*OPTIONS, f"--gpu-architecture=sm_{capability.replace('.', '')}".encode()]
        if nvrtc.nvrtcCompileProgram(program, len(options), options)[0]:
            log = b" " * _checked(nvrtc.nvrtcGetProgramLogSize(program))
            nvrtc.nvrtcGetProgramLog(program, log)
            raise SeqlabelError(
                f"NVRTC could not compile the kernel. Choose the scan 'tuned'.\n{log.decode()}"
            )
        code = b" " * _checked(nvrtc.nvrtcGetCUBINSize(program))
        _checked(nvrtc.nvrtcGetCUBIN(program, code))
        return code
    finally:
        nvrtc.nvrtcDestroyProgram(program)


def _checked(reply: tuple[Any, ...]) -> Any:
    status, *values = reply
    if status:
        raise SeqlabelError(f"CUDA failed with {status.name}. Choose the scan 'tuned'.")
    return values[0] if values else None


@functools.cache  # XLA can't unregister a handler, so a kernel stays loaded
def _register(loop: Loop, directions: int) -> str:
    from cuda.bindings import driver

    devices = jax.local_devices(backend="cuda")
    code = compile_loop(loop.source, devices[0].compute_capability)
    # A library's kernel belongs to no context, so one handle serves every device.
    library = _checked(driver.cuLibraryLoadData(code, [], [], 0, [], [], 0))
    kernel = _checked(driver.cuLibraryGetKernel(library, b"loop"))
    attribute = driver.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
    for device in devices:
        handle = _checked(driver.cuDeviceGet(device.local_hardware_id))
        _checked(driver.cuKernelSetAttribute(attribute, loop.shared_bytes, kernel, handle))
    launcher = ctypes.cast(ctypes.CDLL("libcuda.so.1").cuLaunchKernel, ctypes.c_void_p).value
    imports = {"kernel": int(kernel), "cuLaunchKernel": int(launcher or 0)}
    return ffi.register(handler_source(loop, directions), jit.host(), "CUDA", imports)


def handler_source(loop: Loop, directions: int) -> str:
    """Calls the import `cuLaunchKernel` on the import `kernel`, with device.cuh's `Arguments`."""
    code = ffi.Handler()

    def structure(*fields: ir.Value) -> ir.Value:
        """In which every field takes eight bytes."""
        memory = code.alloca(INT64, len(fields))
        memory.type = POINTER  # llvmlite would let it hold integers only
        for number, field in enumerate(fields):
            code.store(field, code.field(memory, 8 * number))
        return memory

    def call_xla(offset: int, argument: ir.Value) -> ir.Value:
        signature = ir.FunctionType(POINTER, [POINTER]).as_pointer()
        return code.call(
            code.load(code.field(code.follow(code.frame, ffi.FRAME_API), offset), typ=signature), [argument]
        )

    request = structure(INT64(32), POINTER(None), code.follow(code.frame, ffi.FRAME_CONTEXT), POINTER(None))
    error = call_xla(API_STREAM_GET, request)
    with code.if_then(code.icmp_unsigned("!=", error, POINTER(None))):
        code.ret(error)

    time, batch, buffers = code.argument(1).size(0), code.argument(1).size(1), [code.argument(0)]
    for direction in 0, directions - 1:
        buffers += [
            code.argument(1 + direction * len(loop.arguments) + i) for i in range(len(loop.arguments))
        ]
        buffers += [code.result(direction * len(loop.results) + i) for i in range(len(loop.results))]
    arguments = structure(time.value, batch.value, *(buffer.data.value for buffer in buffers))
    blocks = code.trunc(((batch + (loop.rows - 1)) // loop.rows).value, INT32)
    sizes = [blocks, *map(INT32, (directions, 1, THREADS, 1, 1, loop.shared_bytes))]
    kernel, stream = ir.GlobalVariable(code.module, BYTE, "kernel"), code.follow(request, 24)
    status = code.call_named(
        "cuLaunchKernel", INT32, kernel, *sizes, stream, structure(arguments), POINTER(None)
    )

    with code.if_then(code.icmp_unsigned("!=", status, INT32(0))):
        text = bytearray(b"CUDA could not launch seqlabel's kernel. Choose the scan 'tuned'.\0")
        message = ir.GlobalVariable(code.module, ir.ArrayType(BYTE, len(text)), "message")
        message.initializer, message.linkage = ir.Constant(message.value_type, text), "private"
        code.ret(
            call_xla(API_ERROR_CREATE, structure(INT64(32), POINTER(None), message, INT64(INTERNAL_ERROR)))
        )
    # The handler's name is a hash of this text, and must differ from kernel to kernel.
    return f"; {hashlib.sha256(loop.source.encode()).hexdigest()}\n{code.finish()}"
