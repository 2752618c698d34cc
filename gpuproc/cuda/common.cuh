// What all kernels share. No system headers: NVRTC has none.
#pragma once

using u8 = unsigned char;
using s8 = signed char;
using u16 = unsigned short;
using s16 = short;
using u32 = unsigned int;
using s32 = int;
using u64 = unsigned long long;
using s64 = long long;
using f32 = float;
using f64 = double;

constexpr u32 WARP = 32;
constexpr u32 ALL_LANES = 0xffffffffu;

#ifndef DYNAMIC_SHARED
#define DYNAMIC_SHARED(name) extern __shared__ __align__(16) u8 name[]
#endif

// `data` and `pitch` are multiples of 16, so a row can be read in whole 16-byte words, padding included.
// The padding of an output may be written too.
struct Image {
    u8* data;
    s64 pitch;
    s32 width, height;

    template <class T>
    __device__ T* row(s64 y) const { return reinterpret_cast<T*>(data + y * pitch); }
};

// Jobs of any mix of sizes, passed by value so that no table is uploaded or kept alive. Each block of the
// flat grid does one tile of one job. Lane.launch_tiles fills it.
template <class Job>
struct Batch {
    static constexpr int CAPACITY = 3712 / (sizeof(Job) + 4) / 2 * 2;
    s32 count;
    u32 blocks_before;  // Done by earlier launches, where the time of one is limited.
    u32 first_block[CAPACITY];
    Job jobs[CAPACITY];

    __device__ const Job& find(u32& tile) const {
        const u32 block = blocks_before + blockIdx.x;
        int low = 0, high = count;
        while (high - low > 1) {
            const int middle = (low + high) / 2;
            if (first_block[middle] <= block) low = middle;
            else high = middle;
        }
        tile = block - first_block[low];
        return jobs[low];
    }
};

template <class T>
__device__ inline T warp_sum(T value) {
    for (int step = WARP / 2; step; step /= 2) value += __shfl_xor_sync(ALL_LANES, value, step);
    return value;
}

template <class T>
__device__ inline T warp_inclusive_sum(T value) {
    for (u32 step = 1; step < WARP; step *= 2) {
        const T below = __shfl_up_sync(ALL_LANES, value, step);
        if (threadIdx.x % WARP >= step) value += below;
    }
    return value;
}

// The sum over the lower threads of a one-dimensional block. Every thread must call it.
template <int THREADS, class T>
__device__ inline T block_exclusive_sum(T value, T& total) {
    __shared__ T warp_totals[THREADS / WARP];
    const T inclusive = warp_inclusive_sum(value);
    if (threadIdx.x % WARP == WARP - 1) warp_totals[threadIdx.x / WARP] = inclusive;
    __syncthreads();
    T below = inclusive - value;
    total = 0;
    for (u32 warp = 0; warp < THREADS / WARP; ++warp) {
        if (warp < threadIdx.x / WARP) below += warp_totals[warp];
        total += warp_totals[warp];
    }
    __syncthreads();
    return below;
}

// The sum over all its threads. Every thread must call it.
template <int THREADS, class T>
__device__ inline T block_sum(T value) {
    T total;
    block_exclusive_sum<THREADS>(value, total);
    return total;
}
