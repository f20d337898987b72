"""The two kernels: loops over blocks of texts and over time, around the code of one step.

The texts are taken longest first, and each at its own position, which counts down from its end if the
direction is backward. So the texts that have not ended are the first rows of a block, and no padding is read.

    texts        [2, batch]  their places in the batch, longest first, and their lengths
    reverse      [1]         1 for the backward direction, which has the second half of `outputs`
    x            [time, batch, width], or [words, width] with `ids`
    tape         [blocks, slots, rows, width]  step s has slot s modulo slots: two serve without a gradient
    checkpoints  [chunks, batch, state]        the state before every `CHUNK` steps, for as many as there are

Every size but the widths is read from the buffers when the kernel runs.
"""

import contextlib
from collections.abc import Iterator

from seqlabel.engines.kernel.emitter import Index, Integer, Pointer, Variable
from seqlabel.engines.kernel.ffi import Handler
from seqlabel.engines.kernel.matmul import Matrix, multiply
from seqlabel.engines.kernel.program import Program, width_of
from seqlabel.engines.kernel.schedule import Schedule
from seqlabel.engines.kernel.stages import Memory, Records, Step

CHUNK = 32  # steps that are recomputed from one checkpoint


class KernelWriter:
    """Emits a handler with the named arguments and results, each given with its number of axes."""

    def __init__(
        self, program: Program, lanes: int, arguments: dict[str, int], results: dict[str, int]
    ) -> None:
        self.code = code = Handler()
        self.lanes, self.hidden, self.state = (
            lanes,
            width_of(program.rows["output"]),
            width_of(program.rows["next"]),
        )
        buffers = {name: code.argument(i) for i, name in enumerate(arguments)}
        buffers |= {name: code.result(i) for i, name in enumerate(results)}
        self.data = {name: buffer.data for name, buffer in buffers.items()}
        self.shape = {
            name: [buffers[name].size(axis) for axis in range(axes)]
            for name, axes in (arguments | results).items()
        }
        self.time, self.batch = self.shape["ids" if "ids" in buffers else "x"][:2]
        self.reverse = self.data["reverse"].integer()

    def forward(self, schedule: Schedule) -> str:
        code = self.code
        for name in ("tape", "outputs"):  # often mapped anew for each call
            code.advise_huge_pages(self.data[name], self.count(name))
        for block in self.blocks():
            with code.loop(0, block.rows) as row:
                code.copy(block.tape(0)(row), block.by_text("first")(row), self.state)
                with code.loop(block.length(row), self.time) as padding:
                    code.fill(self.half("outputs", padding * self.batch + block.text(row)), self.hidden)
            with code.loop(0, block.length(0)) as step:
                is_kept = (step // CHUNK).compare("<", self.shape["checkpoints"][0])
                with code.if_then(code.and_((step % CHUNK).compare("==", 0), is_kept)):
                    block.copy_states(block.checkpoint(step), block.tape(step), step)
                block.advance(schedule, step)
            with code.loop(0, block.rows) as row:
                code.copy(block.by_text("last")(row), block.tape(block.length(row))(row), self.state)
        return code.finish()

    def backward(self, schedule: Schedule, recomputation: Schedule | None) -> str:
        code = self.code
        for name in ["d_x", *(f"total{i}" for i in range(len(schedule.totals)))]:
            if name in self.data:
                code.fill(self.data[name], self.count(name))
        waiting = Variable(code, code.integer(0).value)  # rows of `pending` in use
        for block in self.blocks():
            with code.loop(0, block.rows) as row:
                code.copy(block.d_state(block.length(row))(row), block.by_text("d_last")(row), self.state)
            with block.steps_backward(recomputation) as step:
                used = Integer(code, waiting.get())
                used += block.retreat(
                    schedule, step, Records(self.records("pending")(used), self.width("pending"))
                )
                is_full = (used + self.shape["tape"][2]).compare(">=", self.shape["pending"][0])
                with code.if_then(is_full):
                    self.add_to_totals(schedule, used)
                waiting.set(code.choose(is_full, 0, used).value)
            with code.loop(0, block.rows) as row:
                code.copy(block.by_text("d_first")(row), block.d_state(0)(row), self.state)
        self.add_to_totals(schedule, Integer(code, waiting.get()))
        return code.finish()

    def add_to_totals(self, schedule: Schedule, rows: Integer) -> None:
        pending, stride = self.data["pending"], self.width("pending")
        for i, (total, left, right) in enumerate(schedule.totals):
            result = Matrix(self.data[f"total{i}"], self.width(f"total{i}"), self.lanes)
            transposed, other = Matrix(pending + left, 1, stride), Matrix(pending + right, stride, self.lanes)
            columns = -(-width_of(total.right) // self.lanes)
            multiply(result, transposed, other, width_of(total.left), rows, columns, add=True)

    def blocks(self) -> Iterator["Block"]:
        size = self.shape["tape"][2]
        with self.code.loop(0, self.batch, size) as first:
            yield Block(self, first, (self.batch - first).at_most(size))

    def width(self, name: str) -> Integer:
        return self.shape[name][-1]

    def count(self, name: str) -> Integer:
        first, *others = self.shape[name]
        for size in others:
            first *= size
        return first

    def records(self, name: str) -> Records:
        """A buffer as records along its last axis."""
        return Records(self.data[name], self.width(name))

    def half(self, name: str, position: Integer) -> Pointer:
        """This direction's part of the outputs, or of their gradient."""
        return self.records(name)(position) + self.reverse * self.hidden


class Block:
    """The texts that go through time together. `row` counts within the block."""

    def __init__(self, kernel: KernelWriter, first: Integer, rows: Integer) -> None:
        self.kernel, self.code, self.first, self.rows = kernel, kernel.code, first, rows

    def text(self, row: Index) -> Integer:
        return (self.kernel.data["texts"] + self.first + row).integer()

    def length(self, row: Index) -> Integer:
        return (self.kernel.data["texts"] + self.kernel.batch + self.first + row).integer()

    def active(self, step: Integer) -> Integer:
        """How many texts have a token for this step."""
        count = Variable(self.code, self.code.integer(0).value)
        with self.code.loop(0, self.rows) as row:
            count.set(
                self.code.choose(
                    step.compare("<", self.length(row)), row + 1, Integer(self.code, count.get())
                ).value
            )
        return Integer(self.code, count.get())

    def position(self, step: Integer, row: Integer) -> Integer:
        """The index into [time, batch]. A step outside the text, as in a prefetch, is moved into it."""
        last = self.length(row) - 1
        step = step.at_most(last).at_least(0)
        time = self.code.choose(self.kernel.reverse.compare("==", 1), last - step, step)
        return time * self.kernel.batch + self.text(row)

    def by_text(self, name: str) -> Memory:
        return lambda row: self.kernel.records(name)(self.text(row))

    def tape(self, step: Index) -> Records:
        blocks, slots, rows, width = self.kernel.shape["tape"]
        slot = self.first // rows % blocks * slots + self.code.integer(step) % slots
        return Records(self.kernel.records("tape")(slot * rows), width)

    def d_state(self, step: Index) -> Records:
        """The gradient of the state before `step`, in one of two slots."""
        _, rows, width = self.kernel.shape["d_states"]
        return Records(self.kernel.records("d_states")(self.code.integer(step) % 2 * rows), width)

    def checkpoint(self, step: Integer) -> Records:
        records = self.kernel.records("checkpoints")
        return Records(records(step // CHUNK * self.kernel.batch + self.first), records.stride)

    def copy_states(self, to: Records, source: Records, step: Integer) -> None:
        with self.code.loop(0, self.active(step)) as row:
            self.code.copy(to(row), source(row), self.kernel.state)

    def sequences(self, step: Integer) -> dict[str, Memory]:
        """The memories that have a record for each position."""
        kernel = self.kernel

        def word(row: Integer) -> Integer:
            position = self.position(step, row)
            return (kernel.data["ids"] + position).integer() if "ids" in kernel.data else position

        def d_output(
            row: Integer,
        ) -> Pointer:  # one record of zeros stands for all, if the outputs are unused
            records = kernel.shape["d_outputs"][0] * kernel.shape["d_outputs"][1]
            return kernel.half("d_outputs", self.position(step, row).at_most(records - 1))

        return {
            "x": lambda row: kernel.records("x")(word(row)),
            "d_x": lambda row: kernel.records("d_x")(word(row)),
            "zoneout": lambda row: kernel.records("zoneout")(self.position(step, row)),
            "output": lambda row: kernel.half("outputs", self.position(step, row)),
            "d_output": d_output,
        }

    def memories(self, step: Integer) -> dict[str, Memory]:
        kernel, tape = self.kernel, self.tape(step)
        shared = {
            name: Records(data, 0)
            for name, data in kernel.data.items()
            if name.startswith(("vector", "matrix"))
        }
        own = {"state": tape, "tape": tape, "next": self.tape(step + 1), "scratch": kernel.records("scratch")}
        return {**shared, **own, **self.sequences(step), "recurrent_mask": self.by_text("recurrent_mask")}

    def advance(self, schedule: Schedule, step: Integer) -> None:
        upcoming = self.sequences(step + 1) | {"tape": self.tape(step + 1), "next": self.tape(step + 2)}
        Step(self.code, self.kernel.lanes, self.active(step), self.memories(step), upcoming).emit(schedule)

    def retreat(self, schedule: Schedule, step: Integer, pending: Records) -> Integer:
        """Emit a step of the backward pass, and return its number of rows."""
        gradients = {"d_state": self.d_state(step), "d_next": self.d_state(step + 1), "pending": pending}
        before, rows = self.tape((step - 1).at_least(0)), self.active(step)
        upcoming = self.sequences(step - 1) | {"tape": before, "state": before}
        Step(self.code, self.kernel.lanes, rows, self.memories(step) | gradients, upcoming).emit(schedule)
        return rows

    @contextlib.contextmanager
    def steps_backward(self, recomputation: Schedule | None) -> Iterator[Integer]:
        """A loop from the last step to the first. On reaching a chunk, it recomputes that chunk's tape."""
        code, steps = self.code, self.length(0)
        with code.loop(0, steps) as turn:
            step = steps - 1 - turn
            if recomputation:
                with code.if_then(code.or_(turn.compare("==", 0), (step % CHUNK).compare("==", CHUNK - 1))):
                    start = step - step % CHUNK
                    self.copy_states(self.tape(start), self.checkpoint(start), start)
                    with code.loop(start, step + 1) as again:
                        self.advance(recomputation, again)
            yield step
