// Inflates each file's joined IDAT chunks with a block of threads. The method is in inflate.cuh.
#include "codecs/png/decode.cuh"
#include "codecs/png/inflate.cuh"

constexpr u32 THREADS = 512;

__global__ void __launch_bounds__(THREADS, 1024 / THREADS) inflate(PngJob* jobs) {
    __shared__ InflateShared<THREADS> shared;
    PngJob& job = jobs[blockIdx.x];
    if (job.rejected) return;
    const u32 size = (job.row_bytes + 1) * job.image.height;
    Inflater<THREADS> inflater = {shared, job.stream, job.stream_size, {shared.cells, job.filtered, size}};
    const bool whole = inflater.run(0);
    __syncthreads();
    if (threadIdx.x == 0) job.rejected = !whole;
}
