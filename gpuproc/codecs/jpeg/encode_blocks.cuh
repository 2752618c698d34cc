// Pixels to quantised coefficients, in libjpeg's integer arithmetic, so that the host makes the same file.
#pragma once
#include "cuda/common.cuh"

// Eight neighbours in a row. One of colour is R, G and B from the lowest byte up; its top byte means nothing.
struct Pixels {
    u32 of[8];
};

// From column `x`, a multiple of 8. Past the image's edge the last pixel repeats.
template <int CHANNELS>
__device__ __forceinline__ Pixels load_pixels(const Image& image, s32 x, s32 y) {
    const s32 start = min(x, (image.width - 1) & ~7), inside = image.width - start;
    const uint2* source = reinterpret_cast<const uint2*>(image.row<u8>(y) + start * CHANNELS);
    u32 words[2 * CHANNELS + 1] = {};
#pragma unroll
    for (int i = 0; i < CHANNELS; ++i) {
        const uint2 pair = 8 * i < inside * CHANNELS ? __ldg(source + i) : make_uint2(0, 0);
        words[2 * i] = pair.x, words[2 * i + 1] = pair.y;
    }
    Pixels pixels;
#pragma unroll
    for (int i = 0; i < 8; ++i)
        pixels.of[i] = __funnelshift_r(words[i * CHANNELS / 4], words[i * CHANNELS / 4 + 1], i * CHANNELS % 4 * 8);
#pragma unroll
    for (int i = 1; i < 8; ++i) pixels.of[i] = i < inside ? pixels.of[i] : pixels.of[i - 1];
#pragma unroll
    for (int i = 0; i < 7; ++i) pixels.of[i] = x == start ? pixels.of[i] : pixels.of[7];
    return pixels;
}

// JFIF's weights, times 2^16. Chroma rounds slightly low, so that it cannot reach 256.
template <int COMPONENT>
__device__ __forceinline__ u32 component_of(u32 pixel) {
    constexpr u32 HALF = 1 << 15, NEUTRAL = (128 << 16) + HALF - 1;
    if (COMPONENT == 0) return __dp2a_lo(19595u | 38470u << 16, pixel, __dp2a_hi(7471u, pixel, HALF)) >> 16;
    if (COMPONENT == 1) return (__dp2a_hi(HALF, pixel, NEUTRAL) - __dp2a_lo(11059u | 21709u << 16, pixel, 0u)) >> 16;
    return (__dp2a_lo(HALF, pixel, NEUTRAL) - __dp2a_lo(27439u << 16, pixel, __dp2a_hi(5329u, pixel, 0u))) >> 16;
}

// Eight samples, a byte each. COMPONENT -1 is grey.
template <int COMPONENT>
__device__ __forceinline__ uint2 samples_of(const Pixels& pixels) {
    u32 words[2] = {};
#pragma unroll
    for (int i = 0; i < 8; ++i)
        words[i / 4] |= (COMPONENT < 0 ? pixels.of[i] & 255 : component_of<COMPONENT>(pixels.of[i])) << i % 4 * 8;
    return make_uint2(words[0], words[1]);
}

// Four samples, each the mean of a square. Ties go down and up in turn.
template <int COMPONENT>
__device__ __forceinline__ u32 means_of(const Pixels& upper, const Pixels& lower) {
    u32 word = 0;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
        const u32 sum = component_of<COMPONENT>(upper.of[2 * i]) + component_of<COMPONENT>(upper.of[2 * i + 1]) +
                        component_of<COMPONENT>(lower.of[2 * i]) + component_of<COMPONENT>(lower.of[2 * i + 1]);
        word |= (sum + 1 + i % 2) >> 2 << 8 * i;
    }
    return word;
}

// Loeffler, Ligtenberg and Moschytz's DCT of a row (STEP 1) or a column (STEP 8), with 13-bit constants.
// Rows keep two bits of fraction, which columns take off. Both leave a factor of the root of 8.
template <int STEP>
__device__ __forceinline__ void transform(s32 (&block)[64], int first) {
    constexpr int SHIFT = STEP == 1 ? 13 - 2 : 13 + 2, HALF = 1 << (SHIFT - 1);
    s32 sums[4], gaps[4], out[8];
#pragma unroll
    for (int i = 0; i < 4; ++i) {
        const s32 near = block[first + i * STEP], far = block[first + (7 - i) * STEP];
        sums[i] = near + far, gaps[i] = near - far;
    }
    const s32 ends = sums[0] + sums[3], middles = sums[1] + sums[2];
    out[0] = STEP == 1 ? (ends + middles) * 4 : (ends + middles + 2) >> 2;
    out[4] = STEP == 1 ? (ends - middles) * 4 : (ends - middles + 2) >> 2;

    const s32 outer = sums[0] - sums[3], inner = sums[1] - sums[2], turned = (outer + inner) * 4433 + HALF;
    out[2] = (turned + outer * 6270) >> SHIFT;
    out[6] = (turned - inner * 15137) >> SHIFT;

    const s32 evens = gaps[0] + gaps[2], odds = gaps[1] + gaps[3], all = (evens + odds) * 9633 + HALF;
    const s32 of_evens = all - evens * 3196, of_odds = all - odds * 16069;
    const s32 of_ends = (gaps[0] + gaps[3]) * 7373, of_middles = (gaps[1] + gaps[2]) * 20995;
    out[1] = (gaps[0] * 12299 + of_evens - of_ends) >> SHIFT;
    out[3] = (gaps[1] * 25172 + of_odds - of_middles) >> SHIFT;
    out[5] = (gaps[2] * 16819 + of_evens - of_middles) >> SHIFT;
    out[7] = (gaps[3] * 2446 + of_odds - of_ends) >> SHIFT;
#pragma unroll
    for (int i = 0; i < 8; ++i) block[first + i * STEP] = out[i];
}

// Unsigned samples to eight times their coefficients.
__device__ __forceinline__ void forward_dct(s32 (&block)[64]) {
#pragma unroll
    for (int row = 0; row < 8; ++row) transform<1>(block, 8 * row);
#pragma unroll
    for (int column = 0; column < 8; ++column) transform<8>(block, column);
    block[0] -= 64 * 128;  // Centring the samples changes nothing else.
}

// To the nearest step, ties away from zero. `reciprocal` is 2^32 over half a step, rounded up.
__device__ __forceinline__ s32 quantise(s32 coefficient, u32 reciprocal) {
    const s32 steps = (__umulhi(abs(coefficient), reciprocal) + 1) >> 1;
    return coefficient < 0 ? -steps : steps;
}
