"""Integers, pointers, loops and vectors over llvmlite's builder, so that generated code reads like code."""

import contextlib
import mmap
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from llvmlite import ir

FLOAT, POINTER = ir.FloatType(), ir.PointerType()
BYTE, INT32, INT64 = ir.IntType(8), ir.IntType(32), ir.IntType(64)
HUGE_PAGE = 2**21  # bytes
Vector = Any  # llvmlite's value of a vector type


@dataclass(frozen=True)
class Integer:
    """A signed 64-bit value of the generated code. Python's operators emit instructions."""

    code: "Emitter"
    value: ir.Value

    def _emit(self, instruction: Any, other: "Index") -> "Integer":
        return Integer(self.code, instruction(self.value, self.code.integer(other).value))

    def __add__(self, other: "Index") -> "Integer":
        return self._emit(self.code.add, other)

    def __sub__(self, other: "Index") -> "Integer":
        return self._emit(self.code.sub, other)

    def __mul__(self, other: "Index") -> "Integer":
        return self._emit(self.code.mul, other)

    def __floordiv__(self, other: "Index") -> "Integer":
        """Of values that are not negative, as is `%`."""
        return self._emit(self.code.udiv, other)

    def __mod__(self, other: "Index") -> "Integer":
        return self._emit(self.code.urem, other)

    def compare(self, relation: str, other: "Index") -> ir.Value:
        return self.code.icmp_signed(relation, self.value, self.code.integer(other).value)

    def at_most(self, other: "Index") -> "Integer":
        return self.code.choose(self.compare("<", other), self, other)

    def at_least(self, other: "Index") -> "Integer":
        return self.code.choose(self.compare(">", other), self, other)


Index = Integer | int


@dataclass(frozen=True)
class Pointer:
    """The address of a float32 or an int32. Adding to it moves it by that many."""

    code: "Emitter"
    value: ir.Value

    def __add__(self, count: Index) -> "Pointer":
        return Pointer(
            self.code, self.code.gep(self.value, [self.code.integer(count).value], source_etype=FLOAT)
        )

    def integer(self) -> Integer:
        return Integer(self.code, self.code.sext(self.code.load(self.value, typ=INT32), INT64))

    def load(self, lanes: int) -> Vector:
        return self.code.load(self.value, typ=ir.VectorType(FLOAT, lanes), align=4)

    def store(self, vector: Vector) -> None:
        self.code.store(vector, self.value, align=4)

    def accumulate(self, vector: Vector) -> None:
        self.store(self.code.fadd(self.load(vector.type.count), vector))

    def prefetch(self) -> None:
        """Ask for the cache line. Any address will do: a prefetch never faults."""
        read, into_second_level, data = INT32(0), INT32(2), INT32(1)
        self.code.call_named("llvm.prefetch.p0", ir.VoidType(), self.value, read, into_second_level, data)


class Variable:
    """A value that changes from turn to turn of a loop. LLVM keeps it in a register."""

    def __init__(self, code: "Emitter", initial: ir.Value) -> None:
        self.code, self.type = code, initial.type
        with code.goto_entry_block():
            self.slot = code.alloca(initial.type)
        self.set(initial)

    def get(self) -> Any:
        return self.code.load(self.slot, typ=self.type)

    def set(self, value: ir.Value) -> None:
        self.code.store(value, self.slot)


class Emitter(ir.IRBuilder):
    """Builds one function, in a new module unless it is given one."""

    def __init__(
        self, name: str, result: ir.Type, arguments: Sequence[ir.Type], module: ir.Module | None = None
    ) -> None:
        function = ir.Function(module or ir.Module(), ir.FunctionType(result, arguments), name)
        super().__init__(function.append_basic_block("variables"))
        body = function.append_basic_block("body")
        self.branch(body)
        self.position_at_end(body)

    def integer(self, value: Index) -> Integer:
        return value if isinstance(value, Integer) else Integer(self, INT64(value))

    def choose(self, condition: ir.Value, yes: Index, no: Index) -> Integer:
        return Integer(self, self.select(condition, self.integer(yes).value, self.integer(no).value))

    def field(self, structure: ir.Value, offset: int) -> ir.Value:
        """The address of a C structure's field, `offset` bytes in."""
        return self.gep(structure, [INT64(offset)], source_etype=BYTE)

    @contextlib.contextmanager
    def loop(self, start: Index, stop: Index, step: Index = 1) -> Iterator[Integer]:
        """`for i in range(start, stop, step)`, with a positive step."""
        counter = Variable(self, self.integer(start).value)
        body, after = self.append_basic_block("loop"), self.append_basic_block("after")
        self.cbranch(self.integer(start).compare("<", stop), body, after)
        self.position_at_end(body)
        index = Integer(self, counter.get())
        yield index
        following = index + step
        counter.set(following.value)
        self.cbranch(following.compare("<", stop), body, after)
        self.position_at_end(after)

    def vectors(self, width: int, lanes: int) -> Iterator[tuple[Index, int]]:
        """The start and lanes of vectors that cover exactly `width` units: a loop's, then a narrower one."""
        whole = width - width % lanes
        if whole:
            with self.loop(0, whole, lanes) as start:
                yield start, lanes
        if width % lanes:
            yield whole, width % lanes

    def call_named(self, name: str, result: ir.Type, *arguments: ir.Value) -> Any:
        """Call an intrinsic or a function from outside the module."""
        if name not in self.module.globals:
            ir.Function(self.module, ir.FunctionType(result, [argument.type for argument in arguments]), name)
        return self.call(self.module.globals[name], arguments)

    def intrinsic(self, name: str, *vectors: Vector) -> Vector:
        kind = vectors[0].type
        return self.call_named(f"llvm.{name}.v{kind.count}f32", kind, *vectors)

    def splat(self, value: float | ir.Value, lanes: int) -> Vector:
        """A number, or a vector's first lane, in every lane."""
        if isinstance(value, int | float):
            return ir.Constant(ir.VectorType(FLOAT, lanes), [float(np.float32(value))] * lanes)
        return self.shuffle_vector(value, value, ir.Constant(ir.VectorType(INT32, lanes), None))

    def fill(self, start: Pointer, count: Index) -> None:
        """Set `count` numbers to 0."""
        size = (self.integer(count) * 4).value
        self.call_named("llvm.memset.p0.i64", ir.VoidType(), start.value, BYTE(0), size, ir.IntType(1)(0))

    def advise_huge_pages(self, start: Pointer, count: Integer) -> None:
        """Ask Linux for huge pages within the range, as NumPy does. Mapping small ones takes longer."""
        if sys.platform != "linux":
            return
        address = Integer(self, self.ptrtoint(start.value, INT64))
        first, end = (address + HUGE_PAGE - 1) // HUGE_PAGE, (address + count * 4) // HUGE_PAGE
        with self.if_then(first.compare("<", end)):
            pages = self.inttoptr((first * HUGE_PAGE).value, POINTER), ((end - first) * HUGE_PAGE).value
            self.call_named("madvise", INT32, *pages, INT32(mmap.MADV_HUGEPAGE))

    def copy(self, to: Pointer, source: Pointer, count: Index) -> None:
        size = (self.integer(count) * 4).value
        self.call_named(
            "llvm.memcpy.p0.p0.i64", ir.VoidType(), to.value, source.value, size, ir.IntType(1)(0)
        )
