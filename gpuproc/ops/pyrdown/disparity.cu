// One pyramid level of a disparity map: half the weighted mean of the valid pixels under the 5 x 5 kernel.
// It works on stored values in f64, where sums of integers are exact, so the one division and rounding
// give the CPU's bits. A thread makes one pixel; its neighbours share its loads through L1.
#include "ops/border.cuh"
#include "stereo/disparity.cuh"

// cpu.py repeats these.
constexpr u32 TILE_WIDTH = 32, TILE_HEIGHT = 8;

struct DisparityJob {
    Image source, target;
    u32* unequal;  // set where three channels should agree and do not; null for one channel
};

// The value of T nearest to `exact` that does not mark a hole.
template <class T>
__device__ inline f64 nearest_valid(f64 exact, const Codec& codec) {
    const f64 rounded = IS_FLOAT<T> ? f64(T(exact)) : rint(exact);
    if (!codec.is_marked(rounded)) return rounded;
    const f64 side = exact < rounded ? -1 : 1;
    if constexpr (!IS_FLOAT<T>) return rounded + side;
    else if constexpr (sizeof(T) == 4) return nextafterf(f32(rounded), f32(side) * 3.4e38f);
    else return nextafter(rounded, side * 1.7e308);
}

template <class T>
__global__ void __launch_bounds__(TILE_WIDTH * TILE_HEIGHT) pyrdown_disparity(
    const __grid_constant__ Batch<DisparityJob> batch, const Codec codec, s32 channels, s32 border, f64 constant) {
    u32 tile;
    const DisparityJob& job = batch.find(tile);
    const Image source = job.source, target = job.target;
    const u32 across = (target.width + TILE_WIDTH - 1) / TILE_WIDTH;
    const s32 x = tile % across * TILE_WIDTH + threadIdx.x % TILE_WIDTH;
    const s32 y = tile / across * TILE_HEIGHT + threadIdx.x / TILE_WIDTH;
    if (x >= target.width || y >= target.height) return;

    s32 columns[5];
#pragma unroll
    for (int i = 0; i < 5; ++i) columns[i] = border_index(2 * x + i - 2, source.width, border);
    const auto tap = [](int i) { return i == 2 ? 6 : i % 2 ? 4 : 1; };
    f64 sum = 0, scaled_sum = 0;  // the second is for f64 values that overflow the first
    s32 weights = 0;
    bool unequal = false;
#pragma unroll 1
    for (int j = 0; j < 5; ++j) {
        const s32 row = border_index(2 * y + j - 2, source.height, border);
#pragma unroll
        for (int i = 0; i < 5; ++i) {
            const f64 stored =
                row < 0 || columns[i] < 0 ? constant : codec.load(source.row<const T>(row), columns[i], channels, unequal);
            if (codec.is_marked(stored) || !is_finite(stored)) continue;
            const s32 weight = tap(i) * tap(j);
            weights += weight;
            sum += weight * stored;
            if constexpr (sizeof(T) == 8) scaled_sum += weight * (stored * (1.0 / 512));
        }
    }
    if (unequal) atomicOr(job.unequal, 1u);
    const f64 half = is_finite(sum) ? (sum + codec.offset * weights) / (2 * weights) : scaled_sum / (weights / 256.0);
    codec.store(target.row<T>(y), x, codec.is_sintel ? 3 : 1, weights ? nearest_valid<T>(half, codec) : codec.marker);
}
