// The two passes of a blending filter through global memory: any type, any factor.
#include "ops/pixels/alpha.cuh"
#include "ops/pixels/pixelwise.cuh"
#include "ops/resize/job.cuh"

template <class T>
struct Sum {
    using Weight = f64;
    f64 total = 0;

    __device__ void add(T value, f64 weight) { total += __dmul_rn(value, weight); }

    __device__ T result() const {
        if constexpr (IS_FLOAT<T>) return T(total);
        else return saturated<T>(floor(total + 0.5));
    }
};

template <>
struct Sum<u8> {
    using Weight = s32;
    s32 total = 1 << (FRACTION - 1);

    __device__ void add(u8 value, s32 weight) { total += value * weight; }
    __device__ u8 result() const { return min(max(total >> FRACTION, 0), 255); }
};

// A float whose taps include NaN or infinity: `make_mend` of loops.py, bit for bit.
template <class T, int CHANNELS>
__device__ __noinline__ T mended(const ResizeJob& job, s32 x, s32 y, s32 channel, bool weighed) {
    const Span across = job.x.spans[x], down = job.y.spans[y];
    const T nearest = job.source.row<const T>(down.nearest)[s64(across.nearest) * CHANNELS + channel];
    if (!is_finite(nearest)) return nearest;
    f64 sum = 0, weights = 0;
    for (s32 row = down.first; row < down.end; ++row) {
        const f64 row_weight = job.y.weight<f64>(y, row - down.first);
        if (row_weight <= 0) continue;
        for (s32 column = across.first; column < across.end; ++column) {
            const T* pixel = job.source.row<const T>(row) + s64(column) * CHANNELS;
            f64 weight = __dmul_rn(row_weight, job.x.weight<f64>(x, column - across.first));
            if (weight > 0 && weighed) weight = __dmul_rn(weight, pixel[CHANNELS - 1]);
            if (weight > 0 && is_finite(weight) && is_finite(pixel[channel]))
                sum += __dmul_rn(pixel[channel], weight), weights += weight;
        }
    }
    return weights > 0 ? T(sum / weights) : nearest;
}

template <class T, int CHANNELS>
__global__ void __launch_bounds__(PIXELWISE_THREADS) resize_across(const __grid_constant__ Jobs batch) {
    u32 tile;
    const ResizeJob job = *batch.find(tile);
    // For `mended`. One thread walks an axis, and here the other blocks hide the time that it takes.
    if (IS_FLOAT<T> && tile == 0 && threadIdx.x == 0) find_nearest(job.x, job.flip);
    if (IS_FLOAT<T> && tile == 0 && threadIdx.x == WARP) find_nearest(job.y, false);
    const s32 top = job.y.spans[0].first, rows = job.y.spans[job.y.size - 1].end - top;
    for_each_pixel(tile, job.x.size, rows, [&](s64 x, s32 y) {
        const s32 first = job.x.spans[x].first, count = job.x.spans[x].end - first;
        const T* pixel = job.source.row<const T>(top + y) + s64(first) * CHANNELS;
        Sum<T> sums[CHANNELS];
        s32 tap = 0;
        if constexpr (sizeof(T) == 1 && CHANNELS % 2) {
            // A strong reduction is bound by its loads, so four pixels are read as words. The next word
            // holds a byte of a fifth pixel, and so lies within the row.
            const u32 skew = reinterpret_cast<u64>(pixel) % 4;
            const u32* words = reinterpret_cast<const u32*>(pixel - skew);
            for (; tap + 4 < count; tap += 4, pixel += 4 * CHANNELS, words += CHANNELS) {
#pragma unroll
                for (int i = 0; i < 4 * CHANNELS; ++i) {
                    const u32 word = __funnelshift_r(words[i / 4], words[i / 4 + 1], 8 * skew);
                    const auto weight = job.x.weight<typename Sum<T>::Weight>(x, tap + i / CHANNELS);
                    sums[i % CHANNELS].add(T(word >> i % 4 * 8), weight);
                }
            }
        }
        for (; tap < count; ++tap, pixel += CHANNELS) {
            const auto weight = job.x.weight<typename Sum<T>::Weight>(x, tap);
#pragma unroll
            for (int c = 0; c < CHANNELS; ++c) {
                const bool weighed = CHANNELS % 2 == 0 && c < CHANNELS - 1 && job.weighs_alpha;
                sums[c].add(weighed ? times_alpha(pixel[c], pixel[CHANNELS - 1], job.white) : pixel[c], weight);
            }
        }
#pragma unroll
        for (int c = 0; c < CHANNELS; ++c) job.between.row<T>(y)[x * CHANNELS + c] = sums[c].result();
    });
}

template <class T, int CHANNELS>
__global__ void __launch_bounds__(PIXELWISE_THREADS) resize_down(const __grid_constant__ Jobs batch) {
    u32 tile;
    const ResizeJob* stored_job = batch.find(tile);
    const ResizeJob job = *stored_job;
    const s32 top = job.y.spans[0].first;
    for_each_pixel(tile, job.x.size, job.y.size, [&](s64 x, s32 y) {
        const s32 first = job.y.spans[y].first, count = job.y.spans[y].end - first;
        Sum<T> sums[CHANNELS];
        for (s32 tap = 0; tap < count; ++tap) {
            const auto weight = job.y.weight<typename Sum<T>::Weight>(y, tap);
            const T* pixel = job.between.row<const T>(first - top + tap) + x * CHANNELS;
#pragma unroll
            for (int c = 0; c < CHANNELS; ++c) sums[c].add(pixel[c], weight);
        }
#pragma unroll
        for (int c = 0; c < CHANNELS; ++c) {
            const bool weighed = CHANNELS % 2 == 0 && c < CHANNELS - 1 && job.weighs_alpha;
            T value = sums[c].result();
            if (weighed) value = over_alpha(value, sums[CHANNELS - 1].result(), job.white);
            if constexpr (IS_FLOAT<T>)
                if (!is_finite(value)) value = mended<T, CHANNELS>(*stored_job, x, y, c, weighed);
            job.target.row<T>(y)[x * CHANNELS + c] = value;
        }
    });
}
