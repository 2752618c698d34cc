// Reading an image to measure it: in row-major order, with all of a thread's 16-byte loads in flight at once.
#pragma once
#include "ops/measure/mask.cuh"

// units.py repeats these.
constexpr int THREADS = 256;
constexpr int WORDS_PER_THREAD = 8;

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

template <class T>
__device__ inline T element(const Word* words, int index) {
    const int quad = index * sizeof(T) / 4;
    const u32* bits = &words[quad / 4].at[quad % 4];
    if constexpr (sizeof(T) == 8) return __longlong_as_double(s64(u64(bits[1]) << 32 | bits[0]));
    else if constexpr (Range<T>::FLOAT) return __int_as_float(s32(bits[0]));
    else return T(bits[0] >> index * sizeof(T) % 4 * 8);
}

// The values that count: those from `low` to `high` that are neither `hole` nor `ignored`. Those two are values
// of the image's type, or both NaN.
struct Counted {
    f64 low, high, hole, ignored;
};

// `Counted` in the type that values are compared as.
template <class T, bool FLOAT = Range<T>::FLOAT>
struct Filter {
    T low, high, hole, ignored;

    __device__ explicit Filter(const Counted& counted)
        : low(counted.low), high(counted.high), hole(counted.hole), ignored(counted.ignored) {}

    __device__ bool passes(T value) const {
        return (low <= value) & (value <= high) & (value != hole) & (value != ignored);
    }
};

template <class T>
struct Filter<T, false> {
    u32 low, span;
    s32 hole, ignored;
    bool no_gaps;

    __device__ explicit Filter(const Counted& counted) {
        low = __double2int_rn(counted.low), span = __double2int_rn(counted.high) - low;
        no_gaps = counted.hole != counted.hole;
        hole = no_gaps ? Range<T>::highest() : s32(counted.hole), ignored = no_gaps ? hole : s32(counted.ignored);
    }

    // Only s32 has no value to spare for "none".
    __device__ bool passes(s32 value) const {
        return (value - low <= span) & (((value != hole) & (value != ignored)) | (sizeof(T) == 4 && no_gaps));
    }
};

template <bool GREATEST, bool SIGNED>
__device__ inline u32 better_halves(u32 a, u32 b, u32 c) {
#if __CUDA_ARCH__ >= 900
    if (SIGNED) return GREATEST ? __vimax3_s16x2(a, b, c) : __vimin3_s16x2(a, b, c);
    return GREATEST ? __vimax3_u16x2(a, b, c) : __vimin3_u16x2(a, b, c);
#else
    if (SIGNED) return GREATEST ? __vmaxs2(__vmaxs2(a, b), c) : __vmins2(__vmins2(a, b), c);
    return GREATEST ? __vmaxu2(__vmaxu2(a, b), c) : __vminu2(__vminu2(a, b), c);
#endif
}

// A thread's share of the PER_BLOCK units that a block loads at once.
template <class T, int CHANNELS>
struct Units {
    static constexpr int PIXEL = sizeof(T) * CHANNELS, WORDS = unit_words(PIXEL), UNITS = units_per_thread(PIXEL);
    static constexpr int PIXELS = 16 * WORDS / PIXEL, PER_BLOCK = THREADS * UNITS;
    static constexpr u32 WHOLE = (1u << PIXELS) - 1;

    Word units[UNITS][WORDS];
    u32 selected[UNITS];  // a bit for each pixel of a unit that is still to be counted

    // Whether a block's units from `start` on are all pixels, with no padding between rows.
    __device__ static bool is_dense(const Image& image, u64 start) {
        return image.pitch == s64(image.width) * PIXEL && (start + PER_BLOCK) * WORDS * 16 <= u64(image.pitch * image.height);
    }

    __device__ void load_dense(const Image& image, u64 first) {
        const Word* from = image.row<const Word>(0) + first * WORDS;
#pragma unroll
        for (int i = 0; i < UNITS; ++i) {
            selected[i] = WHOLE;
#pragma unroll
            for (int word = 0; word < WORDS; ++word) units[i][word] = from[i * THREADS * WORDS + word];
        }
    }

    __device__ void load(const Image& image, const Mask& mask, u64 first) {
        const u32 across = (u32(image.width) + PIXELS - 1) / PIXELS, height = image.height;
        const u32 last_unit = WHOLE >> (across * PIXELS - image.width);
        u32 column[UNITS], y[UNITS];
        y[0] = u32(first / across), column[0] = u32(first) - y[0] * across;
#pragma unroll
        for (int i = 0; i < UNITS; ++i) {
            if (i) {
                column[i] = column[i - 1] + THREADS % across, y[i] = y[i - 1] + THREADS / across;
                if (column[i] >= across) column[i] -= across, ++y[i];
            }
            selected[i] = y[i] >= height ? 0 : column[i] == across - 1 ? last_unit : WHOLE;
        }
        if (mask.image.data && mask.channels * mask.element_bytes == 1) {
#pragma unroll
            for (int i = 0; i < UNITS; ++i)
                selected[i] &= selected_bytes<PIXELS>(mask, column[i] * PIXELS, min(y[i], height - 1));
        } else if (mask.image.data) {
#pragma unroll
            for (int i = 0; i < UNITS; ++i) selected[i] = selected_among(selected[i], mask, column[i] * PIXELS, y[i]);
        }
#pragma unroll
        for (int i = 0; i < UNITS; ++i) {
            const Word* from = image.row<const Word>(y[i]) + u64(column[i]) * WORDS;
#pragma unroll
            for (int word = 0; word < WORDS; ++word)
                if (selected[i] >> (16 * word / PIXEL)) units[i][word] = from[word];
        }
    }
};
