// What all generated kernels share. They define THREADS, ROWS, HIDDEN and BUFFERS first.

constexpr int WARPS_IN_ROW = (HIDDEN + 31) / 32;

struct Arguments {
  long long time, batch;
  const int* lengths;
  float* buffers[2 * BUFFERS];  // the first direction's, then the second's
};

extern __shared__ float4 shared[];

// A thread works on one unit of one row, in every hidden-sized block. Threads that are left over have no
// unit: they take part in products and barriers, but read and write nothing else.
struct Thread {
  int row, unit, length, longest;  // `longest` of the block's rows
  long long text, batch;
  bool has_unit, reverse;

  __device__ Thread(const Arguments& arguments, bool reverse) : batch(arguments.batch), reverse(reverse) {
    row = threadIdx.x / (32 * WARPS_IN_ROW);
    unit = threadIdx.x % (32 * WARPS_IN_ROW);
    text = blockIdx.x * ROWS + row;
    has_unit = row < ROWS && unit < HIDDEN && text < batch;
    length = has_unit ? arguments.lengths[text] : 0;
    longest = 0;
    for (long long other = blockIdx.x * ROWS; other < (blockIdx.x + 1) * ROWS && other < batch; other++)
      longest = max(longest, arguments.lengths[other]);
  }

  __device__ int time(int turn) const { return reverse ? longest - 1 - turn : turn; }

  __device__ bool is_real(int time) const { return 0 <= time && time < length; }

  // From a [batch, width] array. `column` includes the thread's unit, unless the value is one number.
  __device__ float read_row(const float* array, int width, int column) const {
    return has_unit ? array[text * width + column] : 0.0f;
  }

  __device__ void write_row(float* array, int width, int column, float value) const {
    if (has_unit) array[text * width + column] = value;
  }

  // From a [time, batch, width] array. The padding is never read, and is written as 0.
  __device__ float read(const float* array, int time, int width, int column) const {
    return is_real(time) ? array[(time * batch + text) * width + column] : 0.0f;
  }

  __device__ void write(float* array, int time, int width, int column, float value) const {
    if (has_unit) array[(time * batch + text) * width + column] = is_real(time) ? value : 0.0f;
  }
};

// A [K, N] matrix that stays on the chip. A thread holds 4 columns of a slice of DEPTH rows: the first KEPT
// rows in registers, and the rest in shared memory, of which the matrix has the part from START on.
template <int K, int N, int SLICES, int DEPTH, int KEPT, int START>
struct Matrix {
  static constexpr int GROUPS = (N + 3) / 4;
  static constexpr int OPERAND = START + (DEPTH - KEPT) * THREADS;
  static constexpr int PARTIAL_SUMS = OPERAND + ROWS * SLICES * DEPTH / 4;
  float4 kept[KEPT ? KEPT : 1];

  __device__ Matrix(const float* matrix) {
    const int slice = threadIdx.x / GROUPS, column = threadIdx.x % GROUPS * 4;
#pragma unroll
    for (int d = 0; d < DEPTH; d++) {
      const int k = slice * DEPTH + d;
      auto at = [&](int n) { return k < K && n < N ? matrix[k * N + n] : 0.0f; };
      const float4 weights = {at(column), at(column + 1), at(column + 2), at(column + 3)};
      if (d < KEPT) kept[d < KEPT ? d : 0] = weights;
      else shared[START + (d - KEPT) * THREADS + threadIdx.x] = weights;
    }
    for (int i = OPERAND + threadIdx.x; i < PARTIAL_SUMS; i += THREADS) shared[i] = {0, 0, 0, 0};
    __syncthreads();
  }

  __device__ void put(const Thread& thread, int k, float value) const {
    if (thread.has_unit) ((float*)&shared[OPERAND])[thread.row * SLICES * DEPTH + k] = value;
  }

  // Multiplies what all threads have `put`.
  __device__ void multiply() const {
    __syncthreads();
    const int slice = threadIdx.x / GROUPS, group = threadIdx.x % GROUPS;
    if (slice < SLICES) {
      float4 sums[ROWS] = {};
#pragma unroll
      for (int d = 0; d < DEPTH; d += 4) {
        float4 x[ROWS];
#pragma unroll
        for (int r = 0; r < ROWS; r++) x[r] = shared[OPERAND + (r * SLICES + slice) * (DEPTH / 4) + d / 4];
#pragma unroll
        for (int i = 0; i < 4; i++) {
          const int k = d + i;
          const float4 w = k < KEPT ? kept[k < KEPT ? k : 0] : shared[START + (k - KEPT) * THREADS + threadIdx.x];
#pragma unroll
          for (int r = 0; r < ROWS; r++) {
            const float factor = i == 0 ? x[r].x : i == 1 ? x[r].y : i == 2 ? x[r].z : x[r].w;
            sums[r].x += factor * w.x;
            sums[r].y += factor * w.y;
            sums[r].z += factor * w.z;
            sums[r].w += factor * w.w;
          }
        }
      }
#pragma unroll
      for (int r = 0; r < ROWS; r++) shared[PARTIAL_SUMS + (slice * ROWS + r) * GROUPS + group] = sums[r];
    }
    __syncthreads();
  }

  __device__ float get(const Thread& thread, int n) const {
    float sum = 0.0f;
    if (thread.has_unit) {
#pragma unroll
      for (int slice = 0; slice < SLICES; slice++)
        sum += ((float*)&shared[PARTIAL_SUMS + (slice * ROWS + thread.row) * GROUPS])[n];
    }
    return sum;
  }
};

// As in XLA, and unlike fmaxf and fminf, these pass a NaN on.
__device__ inline float maximum(float a, float b) { return a > b || a != a ? a : b; }
__device__ inline float minimum(float a, float b) { return a < b || a != a ? a : b; }

__device__ inline float round_to_bfloat16(float x) {
  const unsigned bits = __float_as_uint(x);
  return x != x ? x : __uint_as_float((bits + 0x7FFF + (bits >> 16 & 1)) & 0xFFFF0000);
}

// Combines a value over a row's units, and gives each of its threads the result. It uses the first
// THREADS / 32 numbers of shared memory.
template <class Combine>
__device__ float reduce(const Thread& thread, float value, float neutral, Combine combine) {
  float* by_warp = (float*)shared;
  value = thread.has_unit ? value : neutral;
  for (int distance = 16; distance; distance /= 2)
    value = combine(value, __shfl_xor_sync(0xFFFFFFFF, value, distance));
  if (WARPS_IN_ROW == 1) return value;
  if (threadIdx.x % 32 == 0) by_warp[threadIdx.x / 32] = value;
  __syncthreads();
  value = neutral;
  if (thread.has_unit)
    for (int warp = 0; warp < WARPS_IN_ROW; warp++)
      value = combine(value, by_warp[thread.row * WARPS_IN_ROW + warp]);
  __syncthreads();
  return value;
}
