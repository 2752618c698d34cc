// The sums of a score of depths for each tile, and those that fit a line. `score_totals` adds up the tiles.
#include "ops/score/score.cuh"

// As `DepthSums`. Both kernels end their slots with the two counts of unequal channels.
enum DepthSlot { WITH_TRUTH, WITH_BOTH, DROPPED, RELATIVE, RELATIVE_SQUARES, DEPTH_SQUARES, LOGS, LOG_SQUARES, LOG_SIZES, WITHIN };

// Calls `add` with each pixel of the tile and this thread's sums, and stores the block's.
template <class Add>
__device__ inline void sum_tile(const Job& job, const Rules& rules, u32 tile, Add add) {
    f64 sums[SLOTS] = {};
    for (u32 round = 0; round < ROUNDS; ++round) {
        const Run run = run_of(job, tile, round);
        for (s32 x = threadIdx.x % WARP; x < run.length; x += WARP) {
            const Pixel pixel(job, rules, run.x + x, run.y);
            if (pixel.unequal) sums[SLOTS - 2] = 1;
            if (pixel.unequal_truth) sums[SLOTS - 1] = 1;
            if (pixel.truth == pixel.truth) add(pixel, sums);
        }
    }
    __shared__ f64 of_warps[THREADS / WARP][SLOTS];
#pragma unroll
    for (u32 slot = 0; slot < SLOTS; ++slot) {
        const f64 sum = warp_sum(sums[slot]);
        if (threadIdx.x % WARP == 0) of_warps[threadIdx.x / WARP][slot] = sum;
    }
    __syncthreads();
    if (threadIdx.x >= SLOTS) return;
    f64 sum = 0;
    for (u32 warp = 0; warp < THREADS / WARP; ++warp) sum += of_warps[warp][threadIdx.x];
    reinterpret_cast<f64*>(job.target)[u64(threadIdx.x) * job.tiles + tile] = sum;
}

__global__ void __launch_bounds__(THREADS) score_depths(const __grid_constant__ Batch<Job> batch,
                                                        const __grid_constant__ Rules rules) {
    u32 tile;
    const Job& job = batch.find(tile);
    sum_tile(job, rules, tile, [&](const Pixel& pixel, f64(&sums)[SLOTS]) {
        const f64 prediction = pixel.aligned(job, rules), truth = pixel.truth;
        sums[WITH_TRUTH] += 1;
        sums[DROPPED] += prediction <= 0;
        if (!(prediction > 0)) return;
        const f64 error = fabs(prediction - truth), relative = error / truth, log_error = log(prediction / truth);
        const f64 ratio = ratio_of(prediction, truth);
        sums[WITH_BOTH] += 1;
        sums[RELATIVE] += relative;
        sums[RELATIVE_SQUARES] += relative * error;
        sums[DEPTH_SQUARES] += error * error;
        sums[LOGS] += log_error;
        sums[LOG_SQUARES] += log_error * log_error;
        sums[LOG_SIZES] += fabs(log_error);
        sums[WITHIN] += ratio < 1.25;
        sums[WITHIN + 1] += ratio < 1.25 * 1.25;
        sums[WITHIN + 2] += ratio < 1.25 * 1.25 * 1.25;
    });
}

// What `line_by_moments` takes.
__global__ void __launch_bounds__(THREADS) sum_moments(const __grid_constant__ Batch<Job> batch,
                                                       const __grid_constant__ Rules rules) {
    u32 tile;
    const Job& job = batch.find(tile);
    sum_tile(job, rules, tile, [](const Pixel& pixel, f64(&sums)[SLOTS]) {
        if (pixel.prediction != pixel.prediction) return;
        sums[0] += 1;
        sums[1] += pixel.prediction;
        sums[2] += pixel.truth;
        sums[3] += pixel.prediction * pixel.prediction;
        sums[4] += pixel.prediction * pixel.truth;
    });
}
