// The images that a score makes: a prediction with its holes filled, and a picture of the errors.
#include "ops/score/score.cuh"

constexpr u32 ERROR_BINS = 10, NO_PREDICTION = 10, NOT_SCORED = 11;

struct FillJob {
    Image source;
    u8* target;  // f64, in rows of `pitch`
    s64 pitch;
    u32* used_rows;  // the first row with a value and the complement of the last; all ones until there is one
    u32* negatives;
};

// KITTI's rule: a hole takes the farther of the nearest values to its left and right, which is the lesser
// disparity or the greater depth. A warp sweeps a row from each end, and a lane meets the same pixels both times.
__global__ void __launch_bounds__(THREADS) fill_rows(const __grid_constant__ Batch<FillJob> batch,
                                                     const __grid_constant__ Rules rules) {
    u32 tile;
    const FillJob& job = batch.find(tile);
    const s64 y = s64(tile) * (THREADS / WARP) + threadIdx.x / WARP;
    if (y >= job.source.height) return;
    const u32 lane = threadIdx.x % WARP;
    const s64 width = job.source.width, last_start = (width - 1) / WARP * WARP;
    f64* filled = reinterpret_cast<f64*>(job.target + y * job.pitch);
    f64 carried = hole();
    for (u32 sweep = 0; sweep < 2; ++sweep) {
        carried = hole();
        for (s64 done = 0; done < width; done += WARP) {
            const s64 x = (sweep ? last_start - done : done) + lane;
            bool unequal = false;
            const f64 value = x < width ? rules.prediction(job.source.row<const u8>(y), x, unequal, job.negatives) : hole();
            const u32 valid = __ballot_sync(ALL_LANES, value >= rules.least);
            const u32 passed = valid & (sweep ? ALL_LANES << lane : ALL_LANES >> (WARP - 1 - lane));
            const s32 nearest_lane = !passed ? 0 : sweep ? __ffs(passed) - 1 : 31 - __clz(passed);
            const f64 offered = __shfl_sync(ALL_LANES, value, nearest_lane);
            const f64 nearest = passed ? offered : carried;
            carried = __shfl_sync(ALL_LANES, nearest, sweep ? 0 : WARP - 1);
            if (x < width) filled[x] = !sweep ? nearest : rules.is_depth ? fmax(filled[x], nearest) : fmin(filled[x], nearest);
        }
    }
    if (lane == 0 && carried == carried) {
        atomicMin(job.used_rows, u32(y));
        atomicMin(job.used_rows + 1, ~u32(y));
    }
}

// 1 at the limit of D1 or of delta1, and NaN where either map has a hole.
__device__ inline f64 error_level(const Job& job, const Rules& rules, const Pixel& pixel) {
    if (rules.is_depth) {
        const f64 prediction = pixel.aligned(job, rules);
        return prediction > 0 && pixel.truth > 0 ? 4 * (ratio_of(prediction, pixel.truth) - 1) : hole();
    }
    const f64 error = fabs(pixel.prediction - pixel.truth);
    return fmin(error / 3, 20 * error / fabs(pixel.truth));
}

// `palette` is three bytes a colour. A picture's rows are padded to a multiple of `alignment`.
__global__ void __launch_bounds__(THREADS) draw_errors(const __grid_constant__ Batch<Job> batch,
                                                       const __grid_constant__ Rules rules, const u8* palette,
                                                       s64 alignment) {
    u32 tile;
    const Job& job = batch.find(tile);
    const Run run = find_run<THREADS, RUN>(tile, job.truth.width, job.truth.height);
    const s64 pitch = (3 * s64(job.truth.width) + alignment - 1) / alignment * alignment;
    for (s32 x = threadIdx.x % WARP; x < run.length; x += WARP) {
        const Pixel pixel(job, rules, run.x + x, run.y);
        const f64 level = error_level(job, rules, pixel);
        u32 bin = 0;
#pragma unroll
        for (u32 edge = 0; edge < ERROR_BINS - 1; ++edge) bin += level >= f64(1 << edge) / 16;
        if (level != level) bin = pixel.truth == pixel.truth ? NO_PREDICTION : NOT_SCORED;
        u8* target = job.target + run.y * pitch + 3 * (s64(run.x) + x);
        for (u32 channel = 0; channel < 3; ++channel) target[channel] = palette[3 * bin + channel];
    }
}
