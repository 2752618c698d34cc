// What lies outside an image. The codes are positions in choices.BORDERS.
#pragma once
#include "cuda/common.cuh"

enum : s32 { BORDER_REFLECT101, BORDER_REPLICATE, BORDER_REFLECT, BORDER_WRAP, BORDER_CONSTANT };

// The position in [0, size) that stands for `i`, at any distance outside, or -1 for the constant.
__device__ inline s32 border_index(s32 i, s32 size, s32 border) {
    if (u32(i) < u32(size)) return i;
    if (border == BORDER_CONSTANT) return -1;
    if (border == BORDER_REPLICATE || size == 1) return i < 0 ? 0 : size - 1;
    const s32 edge_once = border == BORDER_REFLECT101;
    const s32 period = border == BORDER_WRAP ? size : 2 * (size - edge_once);
    s32 phase = i % period;
    if (phase < 0) phase += period;
    return phase < size ? phase : period - phase - 1 + edge_once;
}
