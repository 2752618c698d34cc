// Work by runs: each warp takes a stretch of one row, and a block takes consecutive runs in row-major order.
#pragma once
#include "cuda/common.cuh"

struct Run {
    s32 x, y;
    s32 length;  // 0 for the spare warps of the last block
};

template <u32 THREADS, u32 LENGTH>
__device__ inline Run find_run(u32 tile, s32 width, s32 height) {
    const u32 per_row = (u32(width) + LENGTH - 1) / LENGTH;
    const u32 index = tile * (THREADS / WARP) + threadIdx.x / WARP;
    const s32 x = index % per_row * LENGTH, y = index / per_row;
    return {x, y, y < height ? min(s32(LENGTH), width - x) : 0};
}

// Copies what a warp has staged in shared memory as coalesced 16-byte words, the last perhaps into padding.
template <u32 CAPACITY>
__device__ inline void store_staged(void* target, const void* staged, u32 bytes) {
    __syncwarp();
#pragma unroll
    for (u32 first = 0; first < CAPACITY / 16; first += WARP) {
        const u32 word = first + threadIdx.x % WARP;
        if (word * 16 < bytes) static_cast<uint4*>(target)[word] = static_cast<const uint4*>(staged)[word];
    }
}
