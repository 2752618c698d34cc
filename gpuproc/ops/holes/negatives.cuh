// Decides whether -1 is a hole in a float map with no stated encoding, without an extra pass over the map.
//
// A kernel takes -1 as a hole, and records in two flags which negative values it has loaded. That result is
// wrong only if the map has both -1 and another negative value. A second kernel, with few blocks, computes
// those maps again and returns at once for all others.
#pragma once
#include "ops/pixels/runs.cuh"
#include "stereo/disparity.cuh"

// The flags of one map, each a u32. `marker_holds` reads the first. The pointer is null if the encoding is stated.
enum NegativeFlag : u32 { OTHER_NEGATIVE, MINUS_ONE };

__device__ inline bool has_both_negatives(const u32* flags) { return flags && flags[OTHER_NEGATIVE] && flags[MINUS_ONE]; }

template <class T>
__device__ inline bool is_other_negative(T value) { return (value < 0) & (value != -1) & is_finite(value); }

// Reads first, because stores from every warp to one address would be slow.
__device__ inline void set_flags(u32* flags, bool other, bool minus_one) {
    if (other && !flags[OTHER_NEGATIVE]) flags[OTHER_NEGATIVE] = 1;
    if (minus_one && !flags[MINUS_ONE]) flags[MINUS_ONE] = 1;
}

__device__ inline s32 high_word(f32 value) { return __float_as_int(value); }
__device__ inline s32 high_word(f64 value) { return __double2hiint(value); }

// Flags the negative values among a lane's COUNT pixels of a run. True if one of them is -1.
template <class T, u32 COUNT, class Values>
__device__ inline bool flag_negatives(u32* flags, const Values& values, s32 run_length) {
    bool other = false, minus_one = false;
    if constexpr (IS_FLOAT<T>) {
        if (!flags) return false;
        // Most pixels are positive. The sign bits show that with half an instruction for each.
        s32 signs = 0;
#pragma unroll
        for (u32 i = 0; i < COUNT; ++i) signs |= high_word(values[i]);
        if (signs >= 0) return false;
#pragma unroll
        for (u32 i = 0; i < COUNT; ++i) {
            const bool inside = place_in_run(i) < run_length;
            other |= inside & is_other_negative(values[i]);
            minus_one |= inside & (values[i] == -1);
        }
        set_flags(flags, other, minus_one);
    }
    return minus_one;
}

// Calls `work` for this block's part of an image's tiles. `blocks` blocks share the image.
template <class Work>
__device__ inline void for_each_tile(u32 block, u32 blocks, u32 tiles, Work work) {
    for (u32 tile = block; tile < tiles; tile += blocks) {
        work(tile);
        __syncthreads();  // The next tile uses the same shared memory.
    }
}

// As `count_tiles` of runs.py.
template <u32 THREADS, u32 LENGTH>
__device__ inline u32 count_tiles(u32 width, u32 height) {
    return ((width + LENGTH - 1) / LENGTH * height + THREADS / WARP - 1) / (THREADS / WARP);
}
