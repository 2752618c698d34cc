// Colour weighted by alpha, and back: alpha_loops.py, bit for bit. For u8 this is Pillow's arithmetic.
#pragma once
#include "stereo/disparity.cuh"

template <class T>
__device__ inline T saturated(f64 whole) {
    return T(fmin(fmax(whole, LEAST_INTEGER<T>), GREATEST_INTEGER<T>));
}

template <class T>
__device__ inline T times_alpha(T colour, T alpha) {
    if constexpr (IS_FLOAT<T>) return T(__dmul_rn(colour, alpha));
    else return saturated<T>(floor(f64(colour) * alpha / GREATEST_INTEGER<T> + 0.5));
}

template <class T>
__device__ inline T over_alpha(T colour, T alpha) {
    if (alpha == 0) return colour;
    if constexpr (IS_FLOAT<T>) return T(f64(colour) / alpha);
    else return alpha == GREATEST_INTEGER<T> ? colour : saturated<T>(floor(GREATEST_INTEGER<T> * colour / alpha));
}

__device__ inline u8 times_alpha(u8 colour, u8 alpha) { return (u32(colour) * alpha + 127) / 255; }
__device__ inline u8 over_alpha(u8 colour, u8 alpha) { return alpha ? min(255u * colour / alpha, 255u) : colour; }
