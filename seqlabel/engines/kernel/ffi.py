"""The function that XLA calls for a `jax.ffi.ffi_call`, on any platform.

The offsets are those of jaxlib's include/xla/ffi/api/c_api.h on a 64-bit machine, which XLA keeps stable.
"""

import ctypes
from dataclasses import dataclass

import jax
from llvmlite import ir

from seqlabel.engines.kernel import jit
from seqlabel.engines.kernel.emitter import INT32, INT64, POINTER, Emitter, Integer, Pointer

API_VERSION = (0, 3)
FRAME_EXTENSION, FRAME_API, FRAME_CONTEXT, FRAME_ARGUMENTS, FRAME_RESULTS = 8, 16, 24, 72, 112
EXTENSION_TYPE, EXTENSION_METADATA, METADATA_QUERY = 8, 24, 1
METADATA_MAJOR, METADATA_MINOR, METADATA_TRAITS = 24, 28, 32
BUFFER_DATA, BUFFER_DIMENSIONS = 24, 40


@dataclass(frozen=True)
class Buffer:
    """An argument or a result of the call, in row-major order."""

    data: Pointer
    dimensions: ir.Value

    def size(self, axis: int) -> Integer:
        code = self.data.code
        return Integer(code, code.load(code.field(self.dimensions, 8 * axis), typ=INT64))


class FrameReader(Emitter):
    """Emits a function that reads a call's buffers."""

    frame: ir.Value

    def follow(self, structure: ir.Value, offset: int) -> ir.Value:
        """The pointer that a C structure holds, `offset` bytes in."""
        return self.load(self.field(structure, offset), typ=POINTER)

    def argument(self, index: int) -> Buffer:
        return self._buffer(FRAME_ARGUMENTS, index)

    def result(self, index: int) -> Buffer:
        return self._buffer(FRAME_RESULTS, index)

    def _buffer(self, side: int, index: int) -> Buffer:
        buffer = self.follow(self.follow(self.frame, side), 8 * index)
        return Buffer(Pointer(self, self.follow(buffer, BUFFER_DATA)), self.follow(buffer, BUFFER_DIMENSIONS))


class Handler(FrameReader):
    """Emit the body after making one, then `register` it. `traits` are XLA_FFI_Handler_TraitsBits."""

    def __init__(self, traits: int = 0) -> None:
        super().__init__("handler", POINTER, [POINTER])
        self.frame = self.function.args[0]
        # When it is registered, XLA calls a handler once with no buffers, to ask for its version.
        extension = self.follow(self.frame, FRAME_EXTENSION)
        with self.if_then(self.icmp_unsigned("!=", extension, POINTER(None))):
            kind = self.load(self.field(extension, EXTENSION_TYPE), typ=INT32)
            with self.if_then(self.icmp_signed("==", kind, INT32(METADATA_QUERY))):
                metadata = self.follow(extension, EXTENSION_METADATA)
                offsets = (METADATA_MAJOR, METADATA_MINOR, METADATA_TRAITS)
                for offset, value in zip(offsets, (*API_VERSION, traits), strict=True):
                    self.store(INT32(value), self.field(metadata, offset))
                self.ret(POINTER(None))

    def finish(self) -> str:
        """End the function with success, and return its module as text."""
        self.ret(POINTER(None))
        return str(self.module)


def register(
    source: str, target: jit.Target, platform: str = "cpu", imports: dict[str, int] | None = None
) -> str:
    """Compile a finished handler, and return the name to call it by. `imports` are functions' addresses.

    The name depends on the code alone, so a program from JAX's compilation cache finds the handler of a new
    process, and never another one.
    """
    name = f"seqlabel_{jit.digest(source, target)}"
    address = jit.load(source, "handler", target, imports)
    jax.ffi.register_ffi_target(name, jax.ffi.pycapsule(ctypes.CFUNCTYPE(None)(address)), platform=platform)
    return name
