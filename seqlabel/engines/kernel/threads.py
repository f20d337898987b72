"""A handler whose body runs in several threads, which it starts and joins in each call.

XLA's own pool is no help here: the handler may be running in it, and so must not wait for it.
"""

from llvmlite import ir

from seqlabel.engines.kernel.emitter import INT32, INT64, POINTER, Integer
from seqlabel.engines.kernel.ffi import FrameReader, Handler

MAX_THREADS = 64
FRAME, NUMBER, HANDLE, ERROR, TASK_BYTES = 0, 8, 16, 24, 32  # a task's fields, as offsets


class Worker(FrameReader):
    """Emits the body. There are as many `threads` as one of the results has entries along its first axis."""

    def __init__(self, result_by_thread: int) -> None:
        self.handler, self.result_by_thread = Handler(), result_by_thread
        super().__init__("worker", POINTER, [POINTER], self.handler.module)
        task = self.function.args[0]
        self.frame = self.follow(task, FRAME)
        self.thread = Integer(self, self.load(self.field(task, NUMBER), typ=INT64))
        self.threads = self.result(result_by_thread).size(0)

    def finish(self) -> str:
        """End the body, and return the whole module as text."""
        self.ret(POINTER(None))
        code, null = self.handler, POINTER(None)
        threads = code.result(self.result_by_thread).size(0)
        with code.goto_entry_block():
            tasks = code.alloca(INT64, MAX_THREADS * TASK_BYTES // 8)

        def field(thread: Integer, offset: int) -> ir.Value:
            address = code.ptrtoint(tasks, INT64)
            return code.inttoptr((thread * TASK_BYTES + offset + Integer(code, address)).value, POINTER)

        with code.loop(0, threads) as thread:
            code.store(code.frame, field(thread, FRAME))
            code.store(thread.value, field(thread, NUMBER))
            code.store(INT32(-1), field(thread, ERROR))
            with code.if_then(thread.compare(">", 0)):
                arguments = field(thread, HANDLE), null, self.function, field(thread, 0)
                code.store(code.call_named("pthread_create", INT32, *arguments), field(thread, ERROR))
        # The calling thread does the first task, and any for which the system refused a thread.
        with code.loop(0, threads) as thread:
            has_started = code.icmp_signed("==", code.load(field(thread, ERROR), typ=INT32), INT32(0))
            with code.if_else(has_started) as (started, not_started):
                with started:
                    code.call_named("pthread_join", INT32, code.load(field(thread, HANDLE), typ=INT64), null)
                with not_started:
                    code.call(self.function, [field(thread, 0)])
        return code.finish()
