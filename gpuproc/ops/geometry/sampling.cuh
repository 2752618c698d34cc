// The value of an image between its pixels: affine_loops.py, bit for bit. For u8 this is Pillow's arithmetic.
// Products are written with __dmul_rn, so that the compiler does not fuse them with the sums.
#pragma once
#include "ops/pixels/alpha.cuh"

// Positions in affine.FILTERS.
enum : s32 { NEAREST, BILINEAR, BICUBIC };

// A position in the source, where (0, 0) is the outer corner of the first pixel.
struct Place {
    f64 x, y;

    __device__ Place(f64 x, f64 y) : x(x), y(y) {}

    __device__ Place(const f64 (&matrix)[6], s64 column, s32 row)
        : x(__dmul_rn(matrix[0], column + 0.5) + __dmul_rn(matrix[1], row + 0.5) + matrix[2]),
          y(__dmul_rn(matrix[3], column + 0.5) + __dmul_rn(matrix[4], row + 0.5) + matrix[5]) {}

    __device__ bool is_in(const Image& image) const { return x >= 0 && x < image.width && y >= 0 && y < image.height; }
};

// The pixels around a place. Those beyond the image repeat its edge.
struct Neighbours {
    s32 columns[4], rows[4];
    f64 dx, dy;

    __device__ Neighbours(const Place& place, const Image& image) {
        const f64 x = place.x - 0.5, y = place.y - 0.5, left = floor(x), top = floor(y);
        dx = x - left, dy = y - top;
#pragma unroll
        for (s32 i = 0; i < 4; ++i) {
            columns[i] = min(max(s32(left) + i - 1, 0), image.width - 1);
            rows[i] = min(max(s32(top) + i - 1, 0), image.height - 1);
        }
    }

    // `read(column, row)` gives a pixel's value.
    template <class Read>
    __device__ f64 blend(s32 filter, Read read) const {
        if (filter == BILINEAR) {
            const auto across = [&](s32 row) { return linear(read(columns[1], row), read(columns[2], row), dx); };
            return linear(across(rows[1]), across(rows[2]), dy);
        }
        const auto across = [&](s32 row) {
            return cubic(read(columns[0], row), read(columns[1], row), read(columns[2], row), read(columns[3], row), dx);
        };
        return cubic(across(rows[0]), across(rows[1]), across(rows[2]), across(rows[3]), dy);
    }

    __device__ static f64 linear(f64 a, f64 b, f64 t) { return a + __dmul_rn(b - a, t); }

    __device__ static f64 cubic(f64 a, f64 b, f64 c, f64 d, f64 t) {
        const f64 square = __dmul_rn(2.0, a - b) + c - d, cube = b - a - c + d;
        return b + __dmul_rn(t, c - a + __dmul_rn(t, square + __dmul_rn(t, cube)));
    }
};

// Pillow truncates u8, and so do we. The other integer types are rounded.
template <class T, bool TRUNCATES = true>
__device__ inline T as_element(f64 value) {
    if constexpr (IS_FLOAT<T>) return T(value);
    else return saturated<T>(TRUNCATES && sizeof(T) == 1 && LEAST_INTEGER<T> == 0 ? floor(value) : rint(value));
}
