"""The GPU engine that compiles a cell's own methods into one persistent kernel forward and one backward.

A block of threads takes a few rows of the batch through all time steps, with the recurrent weights in its
registers and shared memory. The cell is traced by the CPU kernel's front end, `engines/kernel/step.py`.

device.cuh   what all kernels share: a thread's place, the matrix product and reductions
layout.py    which matrices fit, and where
source.py    from the traced program to CUDA C++
launch.py    compiles that with NVRTC, and has XLA launch it
engine.py    the engine and its `jax.custom_vjp`
"""
