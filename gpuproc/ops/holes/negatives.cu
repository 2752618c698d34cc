// Finds the float maps that have a finite negative value other than -1.
#include "ops/pixels/runs.cuh"
#include "stereo/disparity.cuh"

constexpr u32 THREADS = 256, RUN = 512;  // negatives.py repeats these.

struct Job {
    Image values;  // `width` counts the values of all channels
    u32* has_negatives;
};

template <class T>
__global__ void __launch_bounds__(THREADS) find_negatives(const __grid_constant__ Batch<Job> batch) {
    u32 tile;
    const Job& job = batch.find(tile);
    const Run run = find_run<THREADS, RUN>(tile, job.values.width, job.values.height);
    const Share<T, RUN / WARP> share(job.values, run);
    bool found = false;
#pragma unroll
    for (u32 i = 0; i < RUN / WARP; ++i)
        found |= (place_in_run(i) < run.length) & (share[i] < 0) & (share[i] != -1) & is_finite(share[i]);
    if (__any_sync(ALL_LANES, found) && threadIdx.x % WARP == 0) *job.has_negatives = 1;
}
