// The filters that choose a pixel, and the mean that leaves holes out: loops.py, bit for bit.
#include "ops/holes/holes.cuh"
#include "ops/pixels/pixelwise.cuh"
#include "ops/resize/job.cuh"

// Below 0 if pixel `a` is less than `b`, by the first channel that differs. NaN is the greatest value.
template <class T>
__device__ inline s32 compare(const T* a, const T* b, s32 channels) {
    for (s32 c = 0; c < channels; ++c) {
        if (a[c] < b[c] || (a[c] == a[c] && b[c] != b[c])) return -1;
        if (b[c] < a[c] || (b[c] == b[c] && a[c] != a[c])) return 1;
    }
    return 0;
}

template <class T>
__device__ inline bool is_hole(const T* pixel, s32 channels, const Holes& holes) {
    for (s32 c = 0; c < channels; ++c)
        if (holes.is_valid(pixel[c])) return false;
    return true;
}

// Each pass counts the least value not counted yet, until too few pixels are left to win.
template <class T, bool HAS_HOLES>
__device__ inline const T* commonest(const Image& source, Span across, Span down, s32 channels, const Holes& holes,
                                     const T* best) {
    const T* counted = nullptr;
    for (s32 most = 0;;) {
        const T* least = nullptr;
        s32 count = 0, left = 0;
        for (s32 y = down.first; y < down.end; ++y)
            for (s64 x = across.first; x < across.end; ++x) {
                const T* pixel = source.row<const T>(y) + x * channels;
                if ((HAS_HOLES && is_hole(pixel, channels, holes)) || (counted && compare(pixel, counted, channels) <= 0)) continue;
                const s32 order = least ? compare(pixel, least, channels) : -1;
                if (order < 0) least = pixel, count = 0;
                count += order <= 0, ++left;
            }
        if (count > most) best = least, most = count;
        if (left - count <= most) return best;
        counted = least;
    }
}

// The weighted mean of the valid taps of one channel, whose first value in each row is at `channel`.
template <class T>
__device__ inline f64 valid_mean(const ResizeJob& job, s32 x, s32 y, s32 channel, s32 channels, const Holes& holes, f64 nearest) {
    const Span across = job.x.spans[x], down = job.y.spans[y];
    f64 sum = 0, weights = 0;
    for (s32 row = down.first; row < down.end; ++row) {
        const f64 row_weight = job.y.weight<f64>(y, row - down.first);
        for (s32 column = across.first; column < across.end; ++column) {
            const f64 value = job.source.row<const T>(row)[s64(column) * channels + channel];
            if (!holes.is_valid(value)) continue;
            const f64 weight = __dmul_rn(row_weight, job.x.weight<f64>(x, column - across.first));
            sum += __dmul_rn(value, weight), weights += weight;
        }
    }
    return weights > 0 ? fmin(fmax(sum / weights, holes.least), holes.greatest) : nearest;
}

template <class T, bool HAS_HOLES>
__global__ void __launch_bounds__(PIXELWISE_THREADS)
    resize_content(const __grid_constant__ Jobs batch, s32 channels, s32 filter, const Holes holes, s32 is_disparity) {
    u32 tile, misfits = 0;
    const ResizeJob job = *batch.find(tile);
    const f64 gain = is_disparity ? f64(job.x.scaled) / job.x.length : 1;
    for_each_pixel(tile, job.x.size, job.y.size, [&](s64 x, s32 y) {
        const s32 unflipped = job.flip ? job.x.size - 1 - x : x;
        if (unflipped < job.x.low || unflipped >= job.x.high || y < job.y.low || y >= job.y.high) return;
        const T* chosen = job.source.row<const T>(job.y.spans[y].nearest) + s64(job.x.spans[x].nearest) * channels;
        if (filter == MODE && !(HAS_HOLES && is_hole(chosen, channels, holes)))
            chosen = commonest<T, HAS_HOLES>(job.source, job.x.spans[x], job.y.spans[y], channels, holes, chosen);
        T* made = job.target.row<T>(y) + x * channels;
        for (s32 c = 0; c < channels; ++c) {
            if (!HAS_HOLES) made[c] = chosen[c];
            else if (!holes.is_valid(chosen[c])) made[c] = T(holes.marker);
            else {
                const f64 value = filter < NEAREST ? valid_mean<T>(job, x, y, c, channels, holes, chosen[c]) : chosen[c];
                made[c] = holes.settle<T>(__dmul_rn(value - holes.offset, gain) + holes.offset, misfits);
            }
        }
    });
    if (misfits && job.misfits) atomicAdd(job.misfits, misfits);
}
