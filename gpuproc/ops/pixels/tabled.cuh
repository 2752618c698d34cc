// Kernels whose jobs lie in device memory, so that one launch takes any number of images. See tabled.py.
#pragma once
#include "ops/pixels/pixelwise.cuh"

template <class Job>
struct Table {
    const Job* jobs;
    u64 blocks_each;

    __device__ u32 index() const { return blockIdx.x / u32(blocks_each); }
    __device__ const Job& job() const { return jobs[index()]; }

    // The blocks of one job take its tiles in turn.
    template <class Work>
    __device__ void for_each_tile(u32 tiles, Work work) const {
        for (u32 tile = blockIdx.x % u32(blocks_each); tile < tiles; tile += u32(blocks_each)) work(tile);
    }

    template <class Work>
    __device__ void for_own_pixels(s32 width, s32 height, Work work) const {
        constexpr u32 RUNS = PIXELWISE_THREADS / WARP;
        const u64 runs = u64((width + PIXELWISE_RUN - 1) / PIXELWISE_RUN) * height;
        for_each_tile(u32((runs + RUNS - 1) / RUNS), [&](u32 tile) { for_each_pixel(tile, width, height, work); });
    }
};
