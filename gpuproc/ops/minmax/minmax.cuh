// The least and greatest value of each channel, and the first place of each.
//
// Values first, places later, so the cost does not depend on the data. `minmax_tiles` streams the image and
// leaves each tile's extremes and count. A tile is a run of pixels in row-major order, so the first tile that
// holds the image's extreme also holds its first place, and `minmax_places` reads only that tile again.
#pragma once
#include "cuda/common.cuh"
#include "ops/vector.cuh"

// cuda.py repeats these.
constexpr int THREADS = 256;
constexpr int WORDS_PER_THREAD = 8;
constexpr int PLACE_THREADS = 1024;

struct Mask {
    Image image;  // `data` is null when there is no mask
    u8 channels, element_bytes;
    u8 top_bits;  // those of an element's last byte that count: a float's sign does not
};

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

using Word = Vector<u32, 4>;

// A unit is the fewest 16-byte words that hold whole pixels. Each row starts a new one.
__device__ constexpr int unit_words(int pixel_bytes) { return pixel_bytes % 3 == 0 ? 3 : pixel_bytes > 16 ? 2 : 1; }
__device__ constexpr int units_per_thread(int pixel_bytes) { return WORDS_PER_THREAD / unit_words(pixel_bytes); }

// What values are compared as, and the ends of its range.
template <class T>
struct Range {
    using Value = s32;
    static constexpr bool FLOAT = false;
    __device__ static s32 highest() { return 0x7fffffff; }
    __device__ static s32 lowest() { return -0x7fffffff - 1; }
};

template <>
struct Range<f32> {
    using Value = f32;
    static constexpr bool FLOAT = true;
    __device__ static f32 highest() { return __int_as_float(0x7f800000); }
    __device__ static f32 lowest() { return -highest(); }
};

template <>
struct Range<f64> {
    using Value = f64;
    static constexpr bool FLOAT = true;
    __device__ static f64 highest() { return __longlong_as_double(0x7ff0000000000000ll); }
    __device__ static f64 lowest() { return -highest(); }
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

// A pixel is selected when a colour channel is not zero and, if there is alpha, that is not zero either.
__device__ inline bool selects(const Mask& mask, s32 x, s32 y) {
    const u8* byte = mask.image.row<u8>(y) + s64(x) * mask.channels * mask.element_bytes;
    u32 nonzero = 0;
#pragma unroll 1
    for (int c = 0; c < mask.channels; ++c) {
        u32 bits = 0;
#pragma unroll 1
        for (int i = 1; i < mask.element_bytes; ++i) bits |= *byte++;
        bits |= *byte++ & mask.top_bits;
        nonzero |= u32(bits != 0) << c;
    }
    const u32 alpha = mask.channels % 2 ? 0 : 1u << (mask.channels - 1);
    return (nonzero & ~alpha) && (nonzero & alpha) == alpha;
}

template <class T>
__device__ inline T element(const Word* words, int index) {
    const int quad = index * sizeof(T) / 4;
    const u32* bits = &words[quad / 4].at[quad % 4];
    if constexpr (sizeof(T) == 8) return __longlong_as_double(s64(u64(bits[1]) << 32 | bits[0]));
    else if constexpr (Range<T>::FLOAT) return __int_as_float(s32(bits[0]));
    else return T(bits[0] >> index * sizeof(T) % 4 * 8);
}
