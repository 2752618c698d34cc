// A bit stream that the lanes of a one-warp block append to together, gathered in shared memory and stored in
// whole words. It may overwrite three bytes on either side of what it writes.
#pragma once
#include "cuda/common.cuh"

struct Bits {
    u64 value;
    u32 count;
};

class BitWriter {
public:
    static constexpr u32 MAX_PARTS = 4, STAGING_WORDS = MAX_PARTS * 2 * WARP + 1;

    __device__ BitWriter(u8* target, u32* staging)
        : target(reinterpret_cast<u32*>(target - u64(target) % 4)), staging(staging), pending(u64(target) % 4 * 8) {
        for (u32 i = threadIdx.x; i < STAGING_WORDS; i += WARP) staging[i] = 0;
        __syncwarp();
    }

    // All of lane 0's parts, then all of lane 1's, and so on.
    template <u32 PARTS>
    __device__ void append(const Bits (&parts)[PARTS]) {
        static_assert(PARTS <= MAX_PARTS);
        u32 count = 0;
#pragma unroll
        for (u32 i = 0; i < PARTS; ++i) count += parts[i].count;
        const u32 end = pending + warp_inclusive_sum(count);
        u32 position = end - count;
#pragma unroll
        for (u32 i = 0; i < PARTS; ++i) {
            place(parts[i].value, position);
            position += parts[i].count;
        }
        pending = __shfl_sync(ALL_LANES, end, WARP - 1);
        store_whole_words();
    }

    __device__ void append_each(u32 value, u32 count) {
        const Bits parts[] = {{value, count}};
        append(parts);
    }

    // The same arguments from every lane, written once.
    __device__ void append_once(u32 value, u32 count) {
        if (threadIdx.x == 0) place(value, pending);
        pending += count;
        store_whole_words();
    }

    __device__ void pad_to_byte() { append_once(0, -pending % 8); }
    __device__ void finish() { append_once(0, -pending % 32); }

private:
    u32* target;
    u32* const staging;
    u32 pending;

    __device__ void place(u64 value, u32 position) {
        const u32 low = u32(value), high = u32(value >> 32);
        const u32 words[] = {
            low << position % 32, __funnelshift_l(low, high, position), __funnelshift_l(high, 0, position)};
#pragma unroll
        for (u32 i = 0; i < 3; ++i)
            if (words[i]) atomicOr(staging + position / 32 + i, words[i]);
    }

    __device__ void store_whole_words() {
        const u32 whole = pending / 32;
        __syncwarp();
#pragma unroll 1
        for (u32 i = threadIdx.x; i < whole; i += WARP) target[i] = staging[i], staging[i] = 0;
        if (whole && threadIdx.x == 0) staging[0] = staging[whole], staging[whole] = 0;
        __syncwarp();
        target += whole, pending %= 32;
    }
};
