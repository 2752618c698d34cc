// One pixel from its place in the source, with holes and alpha: `Sampler` of affine.py, bit for bit.
#pragma once
#include "ops/geometry/sampling.cuh"
#include "ops/holes/holes.cuh"

struct Sampling {
    u8 fill[32];
    Holes holes;
    s32 filter, channels, has_nodata;
    s32 opaque;  // 0 unless alpha weights the colours
};

// The bilinear mean of the neighbours that are not holes. The nearest is one of them.
template <class Read>
__device__ inline f64 valid_mean(const Neighbours& near, const Holes& holes, Read read) {
    f64 sum = 0, total = 0;
#pragma unroll
    for (s32 i = 0; i < 4; ++i) {
        const f64 value = read(near.columns[1 + i % 2], near.rows[1 + i / 2]);
        const f64 weight = __dmul_rn(i % 2 ? near.dx : 1 - near.dx, i / 2 ? near.dy : 1 - near.dy);
        if (holes.is_valid(value)) sum += __dmul_rn(value, weight), total += weight;
    }
    return fmin(fmax(sum / total, holes.least), holes.greatest);
}

// With TRUNCATES, u8 is rounded down as by Pillow.
template <class T, bool TRUNCATES>
__device__ inline void sample(const Image& source, const Place& place, const Sampling& how, T* made) {
    const s32 channels = how.channels, last = channels - 1;
    const bool is_inside = place.is_in(source);
    const T* nearest = is_inside ? source.row<const T>(s64(place.y)) + s64(place.x) * channels
                                 : reinterpret_cast<const T*>(how.fill);
    if (!is_inside || how.filter == NEAREST) {
        for (s32 c = 0; c < channels; ++c) made[c] = nearest[c];
        return;
    }
    const Neighbours near(place, source);
    T alpha = 0;
    for (s32 c = last; c >= 0; --c) {
        const bool is_weighted = how.opaque && c != last;
        const auto read = [&](s64 column, s32 row) -> f64 {
            const T* pixel = source.row<const T>(row) + column * channels;
            return is_weighted ? times_alpha<T>(pixel[c], pixel[last], how.opaque) : pixel[c];
        };
        T value;
        if (how.has_nodata) {
            u32 misfits = 0;
            value = how.holes.is_valid(nearest[c]) ? how.holes.settle<T>(valid_mean(near, how.holes, read), misfits)
                                                   : T(how.holes.marker);
        } else {
            value = as_element<T, TRUNCATES>(near.blend(how.filter, read));
            if constexpr (IS_FLOAT<T>)
                if (!is_finite(value)) {
                    const f64 own = read(s64(place.x), s32(place.y));
                    value = T(is_finite(own) ? valid_mean(near, how.holes, read) : own);
                }
            if constexpr (!IS_FLOAT<T>) value = T(fmin(f64(value), how.holes.greatest));
        }
        if (is_weighted) value = over_alpha<T>(value, alpha, how.opaque);
        if (c == last) alpha = value;
        made[c] = value;
    }
}
