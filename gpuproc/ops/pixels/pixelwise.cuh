// Kernels in which a thread makes one pixel at a time. pixelwise.py repeats the constants.
#pragma once
#include "ops/pixels/runs.cuh"

constexpr u32 PIXELWISE_THREADS = 256, PIXELWISE_RUN = 128;

struct PixelwiseJob {
    Image source, target;
};

template <class Work>
__device__ inline void for_each_pixel(u32 tile, s32 width, s32 height, Work work) {
    const Run run = find_run<PIXELWISE_THREADS, PIXELWISE_RUN>(tile, width, height);
#pragma unroll 1
    for (s32 i = threadIdx.x % WARP; i < run.length; i += WARP) work(s64(run.x + i), run.y);
}
