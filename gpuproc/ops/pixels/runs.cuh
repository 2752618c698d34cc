// Work by runs: each warp takes a stretch of one row, and a block takes consecutive runs in row-major order.
#pragma once
#include "cuda/common.cuh"
#include "ops/pixels/vector.cuh"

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

// A lane's pixels come in quads of neighbours, and the lanes' quads lie side by side. Its i-th pixel is here.
__device__ inline s32 place_in_run(u32 i) { return (i / 4 * WARP + threadIdx.x % WARP) * 4 + i % 4; }

// A lane's pixels, loaded up to 16 bytes at a time and all before any is used. Those beyond the run are undefined.
template <class T, u32 COUNT>
struct Share {
    static constexpr u32 PER_LOAD = sizeof(T) == 8 ? 2 : 4;
    using Load = Vector<u32, PER_LOAD * sizeof(T) / 4>;
    Load loads[COUNT / PER_LOAD] = {};

    __device__ Share(const Image& image, const Run& run) {
        const T* pixels = image.row<const T>(run.y) + run.x;
#pragma unroll
        for (u32 i = 0; i < COUNT; i += PER_LOAD)
            if (place_in_run(i) < run.length)
                loads[i / PER_LOAD] = *reinterpret_cast<const Load*>(pixels + place_in_run(i));
    }

    __device__ T operator[](u32 i) const {
        T stored;
        memcpy(&stored, reinterpret_cast<const u8*>(loads) + i * sizeof(T), sizeof(T));
        return stored;
    }
};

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
