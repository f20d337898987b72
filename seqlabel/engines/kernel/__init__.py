"""The CPU engine that compiles a cell's own methods into one native loop forward and one backward.

step.py          traces a cell's step and its `jax.vjp` ...
tracing.py       ... from a jaxpr ...
units.py         (which unit of which value each element of an array is)
program.py       ... to a small program for one row, which knows no target
schedule.py      orders the program into loops over units and matrix products, and gives each value a place
instructions.py  the table from operations to instructions, with elementary.py for exp, log and tanh
matmul.py        the matrix product
stages.py        the code for one time step
loops.py         the loops over texts and time
emitter.py       integers, pointers and loops over llvmlite's builder
ffi.py, jit.py   the handler that XLA calls, and its compilation
calls.py         the kernels' buffers and their `jax.custom_vjp`
engine.py        the engine

Only the files from instructions.py to calls.py import llvmlite.
"""
