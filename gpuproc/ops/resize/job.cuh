// What the kernels of resize share. ops/geometry/window.py explains the geometry, and cuda.py fills the jobs.
#pragma once
#include "cuda/common.cuh"

enum : s32 { BICUBIC, BILINEAR, BOX, LANCZOS, NEAREST, MODE };

// The weights of u8 pixels are whole numbers, with this many fractional bits.
constexpr int FRACTION = 22;

// The source pixels from `first` up to `end` make one pixel of the result.
struct Span {
    s32 first, end, nearest;
};

struct Axis {
    s32 start, length, scaled, offset, size, low, high, taps;
    // For each pixel of the result, flipped if need be. Those of the border repeat the nearest inside.
    Span* spans;
    void* weights;

    template <class Weight>
    __device__ Weight& weight(s32 pixel, s32 tap) const { return static_cast<Weight*>(weights)[s64(tap) * size + pixel]; }
};

struct ResizeJob {
    Image source, target;
    Image between;  // the rows that are needed, after the horizontal pass
    Axis x, y;
    u32* misfits;
    s32 flip, weighs_alpha, white;
};

// A job is large, so only its address travels with the launch, which then holds hundreds of images.
using Jobs = Batch<const ResizeJob*>;

__device__ inline s32 scaled_index(const Axis& axis, s32 pixel) {
    return min(max(axis.offset + min(max(pixel, axis.low), axis.high - 1), 0), axis.scaled - 1);
}

// Pillow adds the step again and again, so its roundings can only be had in turn.
__device__ inline void find_nearest(const Axis& axis, bool flip) {
    const f64 step = f64(axis.length) / axis.scaled;
    f64 position = __dmul_rn(step, 0.5);
    for (s32 pixel = 0, reached = 0; pixel < axis.size; ++pixel) {
        for (const s32 index = scaled_index(axis, pixel); reached < index; ++reached) position += step;
        axis.spans[flip ? axis.size - 1 - pixel : pixel].nearest = axis.start + min(s32(position), axis.length - 1);
    }
}
