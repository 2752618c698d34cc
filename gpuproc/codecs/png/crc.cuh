// CRC-32 by a whole warp. A remainder is a polynomial over GF(2) with x^0 in the top bit, as in the PNG standard.
#pragma once
#include "cuda/common.cuh"

namespace crc {

constexpr u32 ONE = 0x80000000u;
constexpr u32 OF_IDAT_TAG = 0x35af061eu;

__device__ constexpr u32 shifted(u32 remainder, u32 bits) {
    for (u32 i = 0; i < bits; ++i) remainder = remainder >> 1 ^ (remainder & 1 ? 0xedb88320u : 0);
    return remainder;
}

__device__ inline u32 product(u32 a, u32 b) {
    u32 sum = 0;
#pragma unroll
    for (u32 power = 0; power < 32; ++power, b = shifted(b, 1))
        if (a & ONE >> power) sum ^= b;
    return sum;
}

struct Powers {
    u32 bit_past_warp[32];  // Each bit of a word, moved past the 32 words that a warp takes at once.
    u32 lane_to_end[WARP];  // What moves each lane's last word past the end.
};

__device__ constexpr Powers make_powers() {
    Powers powers = {};
    u32 power = ONE;
    for (int lane = WARP - 1; lane >= 0; --lane) powers.lane_to_end[lane] = power = shifted(power, 32);
    for (int bit = 31; bit >= 0; --bit, power = shifted(power, 1)) powers.bit_past_warp[bit] = power;
    return powers;
}

__device__ constexpr Powers POWERS = make_powers();

// Multiplies by x^1024, five bits at a time. Each lane holds one entry of each table, so a look-up is a
// shuffle: no shared memory to fill, and no bank conflicts.
struct WarpStep {
    static constexpr u32 TABLES = 7;
    u32 entries[TABLES] = {};

    __device__ WarpStep() {
#pragma unroll
        for (u32 bit = 0; bit < 32; ++bit)
            if (threadIdx.x >> bit % 5 & 1) entries[bit / 5] ^= POWERS.bit_past_warp[bit];
    }

    __device__ u32 operator()(u32 remainder) const {
        u32 moved = 0;
#pragma unroll
        for (u32 i = 0; i < TABLES; ++i) moved ^= __shfl_sync(ALL_LANES, entries[i], remainder >> 5 * i);
        return moved;
    }
};

__device__ inline u32 after_bytes(u32 remainder, const u8* source, u8* copy, u32 begin, u32 end) {
#pragma unroll 1
    for (u32 i = begin; i < end; ++i) {
        remainder = shifted(remainder ^ source[i], 8);
        if (copy && threadIdx.x % WARP == 0) copy[i] = source[i];
    }
    return remainder;
}

// `copy` is aligned, or null.
__device__ inline u32 after_words(u32 remainder, const u8* source, u32* copy, s32 count) {
    constexpr s32 IN_FLIGHT = 8, ROUND = IN_FLIGHT * WARP;
    const u32 lane = threadIdx.x % WARP, skew = u64(source) % 4;
    const u32* aligned = reinterpret_cast<const u32*>(source - skew);
    const WarpStep step;
    u32 sum = 0;
    // Leading zeros change nothing, so the first round is the short one and the last word is the last lane's.
    for (s32 first = -(-count & (ROUND - 1)); first < count; first += ROUND) {
        u32 words[IN_FLIGHT];
#pragma unroll
        for (s32 i = 0; i < IN_FLIGHT; ++i) {
            const s32 at = first + i * WARP + lane;
            const u32 low = at >= 0 ? aligned[at] : 0, high = at >= 0 && skew ? aligned[at + 1] : 0;
            words[i] = __funnelshift_r(low, high, 8 * skew);
        }
#pragma unroll
        for (s32 i = 0; i < IN_FLIGHT; ++i) {
            const s32 at = first + i * WARP + lane;
            if (copy && at >= 0) copy[at] = words[i];
            sum = step(sum) ^ words[i] ^ (at == 0 ? remainder : 0);
        }
    }
    sum = product(sum, POWERS.lane_to_end[lane]);
    for (u32 other = WARP / 2; other; other /= 2) sum ^= __shfl_xor_sync(ALL_LANES, sum, other);
    return sum;
}

}  // namespace crc

// As zlib's crc32: `so_far` is 0, or the CRC of what came before. All lanes pass the same arguments and get the
// result. The bytes also go to `copy`, if given. Any alignment will do: it reads the aligned words that hold the range.
__device__ inline u32 warp_crc32(u32 so_far, const u8* source, u32 size, u8* copy = nullptr) {
    const u32 head = min(size, u32(-u64(copy ? copy : source) % 4)), words = (size - head) / 4;
    u32 remainder = crc::after_bytes(~so_far, source, copy, 0, head);
    if (words) {
        u32* const aligned_copy = copy ? reinterpret_cast<u32*>(copy + head) : nullptr;
        remainder = crc::after_words(remainder, source + head, aligned_copy, words);
    }
    return ~crc::after_bytes(remainder, source, copy, head + 4 * words, size);
}
