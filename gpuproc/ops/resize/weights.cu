// Each result pixel's source pixels and their weights. This is taps.py operation for operation, in f64 and with
// no product fused into a sum, because a last bit can decide a tap or a rounding.
#include "ops/resize/job.cuh"

constexpr s32 THREADS = 128;  // cuda.py repeats this.
constexpr f64 PI = 3.141592653589793, PI_REST = 1.2246467991473532e-16;

// sin(pi x) / (pi x) by Taylor's series. The sines of CUDA and of the C library differ in their last bits.
__device__ inline f64 sinc(f64 x) {
    if (x == 0) return 1;
    const f64 angle = __dmul_rn(x, PI), turns = rint(x);
    const f64 rest = angle - __dmul_rn(turns, PI) - __dmul_rn(turns, PI_REST), square = __dmul_rn(rest, rest);
    f64 series = 1;
#pragma unroll
    for (int n = 22; n > 0; n -= 2) series = 1 - __dmul_rn(__dmul_rn(square, 1.0 / (n * (n + 1))), series);
    return __dmul_rn(s32(turns) % 2 ? -rest : rest, series) / angle;
}

__device__ inline f64 response(s32 filter, f64 x) {
    const f64 far = fabs(x);
    if (filter == BILINEAR) return far < 1 ? 1 - far : 0;
    if (filter == LANCZOS) return -3 <= x && x < 3 ? __dmul_rn(sinc(x), sinc(x / 3)) : 0;
    if (filter != BICUBIC) return -0.5 < x && x <= 0.5;
    if (far < 1) return __dmul_rn(__dmul_rn(__dmul_rn(1.5, far) - 2.5, far), far) + 1;
    return far < 2 ? __dmul_rn(__dmul_rn(__dmul_rn(far - 5, far) + 8, far) - 4, -0.5) : 0;
}

template <class Weight>
__device__ inline void weigh(const Axis& axis, s32 pixel, s32 index, s32 filter, s32 support) {
    const f64 step = f64(axis.length) / axis.scaled, stretch = fmax(step, 1.0), shrink = 1 / stretch;
    const f64 centre = __dmul_rn(index + 0.5, step), reach = __dmul_rn(0.5 * support, stretch);
    const bool stays = axis.length == axis.scaled;
    const s32 first = stays ? index : s32(fmax(centre - reach + 0.5, 0.0));
    const s32 count = min(s32(fmin(centre + reach + 0.5, f64(axis.length))) - first, axis.taps);
    axis.spans[pixel].first = axis.start + first;
    axis.spans[pixel].end = axis.start + first + count;
    const auto raw = [&](s32 tap) { return response(filter, __dmul_rn(first + tap - centre + 0.5, shrink)); };
    f64 total = 0;
    for (s32 tap = 0; tap < count; ++tap) total += raw(tap);
    for (s32 tap = 0; tap < count; ++tap) {
        const f64 weight = total == 0 ? raw(tap) : raw(tap) / total;
        axis.weight<Weight>(pixel, tap) =
            sizeof(Weight) == 8 ? weight : __dmul_rn(weight, 1 << FRACTION) + (weight < 0 ? -0.5 : 0.5);
    }
}

// An axis has a block for each THREADS pixels, and before those one for the nearest pixels.
template <class Weight>
__global__ void __launch_bounds__(THREADS)
    resize_weights(const __grid_constant__ Jobs batch, s32 filter, s32 support, s32 needs_nearest) {
    u32 tile;
    const ResizeJob& job = *batch.find(tile);
    const u32 across = 1 + (job.x.size + THREADS - 1) / THREADS;
    const Axis axis = tile < across ? job.x : job.y;
    const bool flip = tile < across && job.flip;
    const s32 pixel = (s32(tile < across ? tile : tile - across) - 1) * THREADS + s32(threadIdx.x);
    if (pixel == -THREADS && needs_nearest) find_nearest(axis, flip);
    if (0 <= pixel && pixel < axis.size && filter != NEAREST)
        weigh<Weight>(axis, pixel, scaled_index(axis, flip ? axis.size - 1 - pixel : pixel), filter, support);
}
