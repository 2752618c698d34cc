// How disparities are stored in pixels: encoding.py, bit for bit. Stored values and disparities both travel
// as f64, which holds every element type exactly, and a disparity of NaN is a hole.
#pragma once
#include "cuda/common.cuh"

template <class T> constexpr bool IS_FLOAT = T(0.5) != T(0);
template <class T> constexpr f64 LEAST_INTEGER = T(-1) < T(0) ? -f64(1ull << (8 * sizeof(T) - 1)) : 0.0;
template <class T> constexpr f64 GREATEST_INTEGER = LEAST_INTEGER<T> + 2.0 * f64(1ull << (8 * sizeof(T) - 1)) - 1;

__device__ inline f64 hole() { return __longlong_as_double(0x7ff8000000000000ll); }
__device__ inline bool is_finite(f64 value) { return fabs(value) <= 1.7976931348623157e308; }
__device__ inline bool is_finite(f32 value) { return fabsf(value) <= 3.402823466e38f; }

// True if a codec's marker means a hole in this map. `negatives` is the map's flags (see ops/holes/negatives.cuh),
// or null if the marker always means a hole.
__device__ inline bool marker_holds(const u32* negatives) { return !negatives || !*negatives; }

// Made by Encoding.descriptor, for one element type.
struct Codec {
    f64 scale, reciprocal, offset;
    f64 invalid_low, invalid_high;
    f64 marker;
    s32 has_marker, is_sintel;

    // The stored value of pixel x in a row of 1 or 3 channels. Sets `unequal` if they should agree and do not.
    template <class T>
    __device__ f64 load(const T* row, s64 x, s32 channels, bool& unequal) const {
        if (channels == 1) return row[x];
        const T red = row[3 * x], green = row[3 * x + 1], blue = row[3 * x + 2];
        if (sizeof(T) == 1 && is_sintel) return u32(red) << 16 | u32(green) << 8 | u32(blue);
        unequal |= !(red == green && red == blue) && !(red != red && green != green && blue != blue);
        return red;
    }

    __device__ bool is_marked(f64 stored) const { return (invalid_low <= stored) & (stored <= invalid_high); }

    __device__ f64 decode(f64 stored, bool marks) const {
        const f64 disparity = (stored - offset) / scale;
        return (marks && is_marked(stored)) || !is_finite(disparity) ? hole() : disparity;
    }

    // Within a rounding of `decode`, without its division and its checks: for results that end as f32.
    __device__ f64 unscale(f64 stored) const { return __dmul_rn(stored - offset, reciprocal); }

    // The value to store in a T. Sets `misfit` if it has to be the marker, or a hole cannot be marked.
    template <class T>
    __device__ f64 encode(f64 disparity, bool& misfit) const {
        f64 stored = __dadd_rn(__dmul_rn(disparity, scale), offset);
        bool fits;
        if constexpr (IS_FLOAT<T>) {
            stored = T(stored);
            fits = is_finite(stored);
        } else {
            stored = rint(stored);
            if (stored == 0 && disparity >= 0 && is_marked(0)) stored = 1;
            fits = LEAST_INTEGER<T> <= stored && stored <= (is_sintel ? f64(0xffffff) : GREATEST_INTEGER<T>);
        }
        fits = fits && !is_marked(stored);
        misfit = !fits && (disparity == disparity || !has_marker);
        return fits ? stored : marker;
    }

    // The reverse of `load`, for a value that `encode<T>` gave.
    template <class T>
    __device__ void store(T* row, s64 x, s32 channels, f64 stored) const {
        for (s32 channel = 0; channel < channels; ++channel)
            row[channels * x + channel] =
                sizeof(T) == 1 && is_sintel ? T(u32(stored) >> (16 - 8 * channel)) : T(stored);
    }
};
