// Colour weighted by alpha, and back: alpha_loops.py, bit for bit. For u8 this is Pillow's arithmetic.
#pragma once
#include "stereo/disparity.cuh"

template <class T>
__device__ inline T saturated(f64 whole) {
    return T(fmin(fmax(whole, LEAST_INTEGER<T>), GREATEST_INTEGER<T>));
}

__device__ inline u8 times_alpha(u8 colour, u8 alpha) { return (u32(colour) * alpha + 127) / 255; }
__device__ inline u8 over_alpha(u8 colour, u8 alpha) { return alpha ? min(255u * colour / alpha, 255u) : colour; }

// `white` is an integer type's greatest value, or less for samples that do not fill it.
template <class T>
__device__ inline T times_alpha(T colour, T alpha, s32 white) {
    if constexpr (IS_FLOAT<T>) return T(__dmul_rn(colour, alpha));
    else if (sizeof(T) == 1 && white == 255) return times_alpha(u8(colour), u8(alpha));
    else return alpha >= white ? colour : saturated<T>(fmin(floor(f64(colour) * alpha / white + 0.5), f64(white)));
}

template <class T>
__device__ inline T over_alpha(T colour, T alpha, s32 white) {
    if (alpha == 0) return colour;
    if constexpr (IS_FLOAT<T>) return T(f64(colour) / alpha);
    else return alpha >= white ? colour : saturated<T>(fmin(floor(f64(white) * colour / alpha), f64(white)));
}
