// The least and greatest value of each channel, and the first place of each.
//
// Values first, places later, so the cost does not depend on the data. `minmax_tiles` streams the image and
// leaves each tile's extremes and count. A tile is a run of pixels in row-major order, so the first tile that
// holds the image's extreme also holds its first place, and `minmax_places` reads only that tile again.
#pragma once
#include "ops/measure/units.cuh"

// cuda.py repeats it.
constexpr int PLACE_THREADS = 1024;

struct Extreme {
    f64 value;
    s32 x, y;
    u64 count;
};

struct MinMaxJob {
    Image image;
    Mask mask;
    u8* partials;    // Partial<T>[channels][tiles]
    Extreme* found;  // [channels][2]
    u32 tiles;
};

template <class T>
struct alignas(sizeof(T) < 4 ? 8 : 16) Partial {
    T least, greatest;
    u32 count;
};

template <bool GREATEST, class Value>
__device__ inline Value better(Value a, Value b) {
    return GREATEST ? max(a, b) : min(a, b);
}

template <bool GREATEST, class Value>
__device__ inline Value warp_best(Value value) {
#if __CUDA_ARCH__ >= 800
    if constexpr (sizeof(Value) == 4 && Value(0.5) == 0)
        return GREATEST ? __reduce_max_sync(ALL_LANES, value) : __reduce_min_sync(ALL_LANES, value);
#endif
    for (int step = WARP / 2; step; step /= 2) value = better<GREATEST>(value, __shfl_xor_sync(ALL_LANES, value, step));
    return value;
}
