// Enough of CUDA to run a generated kernel on a CPU. Each thread of a block is a coroutine, and they take
// turns at every barrier. Shared memory starts as NaN, so reading what no thread wrote shows.
#include <algorithm>
#include <cmath>
#include <cstring>
#include <mutex>
#include <ucontext.h>
#include <vector>

#define __device__
#define __global__
#define __shared__
#define __grid_constant__
#define __launch_bounds__(...)
using std::max;
struct float4 { float x, y, z, w; };
struct { int x, y; } threadIdx, blockIdx;
float4 shared[8192];

static ucontext_t scheduler, threads[1024];
static float exchanged[1024];

static void __syncthreads() { swapcontext(&threads[threadIdx.x], &scheduler); }
static float rsqrtf(float x) { return 1 / sqrtf(x); }
static float __uint_as_float(unsigned bits) { float x; memcpy(&x, &bits, 4); return x; }
static unsigned __float_as_uint(float x) { unsigned bits; memcpy(&bits, &x, 4); return bits; }
static float __shfl_xor_sync(unsigned, float value, int distance) {
  exchanged[threadIdx.x] = value;
  __syncthreads();
  value = exchanged[threadIdx.x ^ distance];
  __syncthreads();
  return value;
}

static void (*body)(void*);
static void* argument;
static int running;
static void run_thread() { body(argument); running--; }

// With the signature of the driver's function. It fails if a kernel writes past its shared memory.
extern "C" int cuLaunchKernel(void (*kernel)(void*), int blocks, int directions, int, int count, int, int,
                              int shared_bytes, void*, void** arguments, void*) {
  static std::mutex one_at_a_time;
  std::lock_guard<std::mutex> lock(one_at_a_time);
  std::vector<char> stacks(count << 16);
  body = kernel, argument = arguments[0];
  for (blockIdx.y = 0; blockIdx.y < directions; blockIdx.y++)
    for (blockIdx.x = 0; blockIdx.x < blocks; blockIdx.x++) {
      memset(shared, 0xFF, sizeof shared);
      for (int i = 0; i < count; i++) {
        getcontext(&threads[i]);
        threads[i].uc_stack.ss_sp = &stacks[i << 16], threads[i].uc_stack.ss_size = 1 << 16;
        threads[i].uc_link = &scheduler;
        makecontext(&threads[i], run_thread, 0);
      }
      for (running = count; running == count;)
        for (threadIdx.x = 0; threadIdx.x < count; threadIdx.x++) swapcontext(&scheduler, &threads[threadIdx.x]);
      if (running) return 1;  // some threads wait at a barrier that the others never reach
      for (int i = shared_bytes; i < (int)sizeof shared; i++)
        if (((unsigned char*)shared)[i] != 0xFF) return 2;
    }
  return 0;
}
