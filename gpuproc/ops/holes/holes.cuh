// Pixels with no value: holes.py, bit for bit.
#pragma once
#include "stereo/disparity.cuh"

struct Holes {
    f64 low, high, marker, offset, least, greatest;

    __device__ bool is_valid(f64 stored) const { return is_finite(stored) & ((stored < low) | (stored > high)); }

    // The T nearest to `exact` that does not mark a hole, or the marker if there is none.
    template <class T>
    __device__ T settle(f64 exact, u32& misfits) const {
        f64 stored = IS_FLOAT<T> ? f64(T(exact)) : rint(exact);
        if (stored == low && low == high) {
            const f64 side = exact < low ? -1 : 1;
            if constexpr (!IS_FLOAT<T>) stored += side;
            else if constexpr (sizeof(T) == 4) stored = nextafterf(f32(stored), f32(side) * 3.402823466e38f);
            else stored = nextafter(stored, side * 1.7976931348623157e308);
        }
        const bool fits = is_valid(stored) & (least <= stored) & (stored <= greatest);
        misfits += !fits;
        return T(fits ? stored : marker);
    }
};
