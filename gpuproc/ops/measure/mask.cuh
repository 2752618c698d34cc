// The pixels that a mask selects. mask.py has the rule, and fills in the struct.
#pragma once
#include "cuda/common.cuh"
#include "ops/pixels/vector.cuh"

struct Mask {
    Image image;  // `data` is null when there is no mask
    u64 value;    // the bits of the element to select, if `by_value`; else 0
    u8 channels, element_bytes, is_float, by_value, has_alpha;
};

__device__ inline bool selects(const Mask& mask, s32 x, s32 y) {
    const u8* byte = mask.image.row<u8>(y) + s64(x) * mask.channels * mask.element_bytes;
    const u64 sign = u64(mask.is_float) << (8 * mask.element_bytes - 1);
    bool differs = false;
#pragma unroll 1
    for (int c = 0; c < mask.channels; ++c) {
        u64 bits = 0;
#pragma unroll 1
        for (int i = 0; i < mask.element_bytes; ++i) bits |= u64(*byte++) << 8 * i;
        if (bits == sign) bits = 0;
        if (c + 1 < mask.channels || !mask.has_alpha) differs |= bits != mask.value;
        else if (!bits) return false;
    }
    return differs != bool(mask.by_value);
}

// Those of `pixels`, a bit for each from (x, y) on, that a mask of any type selects.
__device__ __noinline__ u32 selected_among(u32 pixels, const Mask mask, s32 x, s32 y) {
    u32 selected = 0;
#pragma unroll 1
    for (int i = 0; pixels >> i; ++i) selected |= u32(selects(mask, x + i, y)) << i;
    return selected;
}

// The same for COUNT aligned pixels of a mask that has one byte a pixel.
template <int COUNT>
__device__ inline u32 selected_bytes(const Mask& mask, s32 x, s32 y) {
    const u8* bytes = mask.image.row<u8>(y) + x;
    const u32 value = u32(mask.value);
    u32 differ = 0;
    if constexpr (COUNT < 4) {
#pragma unroll
        for (int i = 0; i < COUNT; ++i) differ |= u32(bytes[i] != value) << i;
    } else {
        const auto words = *reinterpret_cast<const Vector<u32, COUNT / 4>*>(bytes);
#pragma unroll
        for (int i = 0; i < COUNT / 4; ++i) {
            const u32 word = words.at[i] ^ value * 0x01010101;
            const u32 tops = (((word & 0x7f7f7f7f) + 0x7f7f7f7f) | word) & 0x80808080;
            differ |= (tops * 0x00204081 >> 28) << 4 * i;  // the product gathers the four top bits
        }
    }
    return mask.by_value ? ~differ : differ;
}
