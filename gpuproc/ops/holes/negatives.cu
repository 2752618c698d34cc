// Sets the flags of negatives.cuh in a separate pass, for work that does not set them itself.
#include "ops/holes/negatives.cuh"

constexpr u32 THREADS = 256, RUN = 512;  // negatives.py repeats these.

struct Job {
    Image values;  // `width` counts the values of all channels
    u32* negatives;
};

template <class T>
__global__ void __launch_bounds__(THREADS) find_negatives(const __grid_constant__ Batch<Job> batch) {
    u32 tile;
    const Job& job = batch.find(tile);
    const Run run = find_run<THREADS, RUN>(tile, job.values.width, job.values.height);
    flag_negatives<T, RUN / WARP>(job.negatives, Share<T, RUN / WARP>(job.values, run), run.length);
}
