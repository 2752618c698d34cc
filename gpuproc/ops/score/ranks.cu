// Medians and quantiles, with no sort. `list_values` gathers a map's values, which are not negative, so their
// bits are in the order of their sizes. `find_ranks` then settles the wanted one's bits, ten at a time.
#include "ops/score/score.cuh"

constexpr u32 DIGIT_BITS = 10, RANK_THREADS = 1 << DIGIT_BITS;

enum Listed : u32 { LIST_ERRORS, LIST_PREDICTIONS, LIST_TRUTHS };

// For the pixels that have both a prediction and a truth, in any order.
__global__ void __launch_bounds__(THREADS) list_values(const __grid_constant__ Batch<Job> batch,
                                                       const __grid_constant__ Rules rules, u32 listed) {
    u32 tile;
    const Job& job = batch.find(tile);
    const Run run = find_run<THREADS, RUN>(tile, job.truth.width, job.truth.height);
    const u32 lane = threadIdx.x % WARP;
    for (s32 start = 0; start < run.length; start += WARP) {
        f64 value = hole();
        if (start + s32(lane) < run.length) {
            const Pixel pixel(job, rules, run.x + start + lane, run.y);
            value = fabs(pixel.prediction - pixel.truth);
            if (value == value && listed != LIST_ERRORS) value = listed == LIST_TRUTHS ? pixel.truth : pixel.prediction;
        }
        const u32 present = __ballot_sync(ALL_LANES, value == value);
        u64 first = 0;
        if (lane == 0 && present) first = atomicAdd(job.listed, u64(__popc(present)));
        first = __shfl_sync(ALL_LANES, first, 0);
        if (value == value) reinterpret_cast<f64*>(job.target)[first + __popc(present & ((1u << lane) - 1))] = value;
    }
}

struct RankJob {
    const u64* values;
    const u64* count;
    f64* found;
};

// Of n values, the one at place (n * percent - back) / 100 of their order, counted from 0.
struct Rank {
    s32 percent, back;
};

// A block for each rank of each map. It finds NaN if there are no values.
__global__ void __launch_bounds__(RANK_THREADS) find_ranks(const __grid_constant__ Batch<RankJob> batch, const Rank* ranks) {
    __shared__ u64 chosen_digit, chosen_before;
    __shared__ u32 counts[RANK_THREADS];
    u32 number;
    const RankJob& job = batch.find(number);
    const u64 count = *job.count;
    u64 place = (count * ranks[number].percent - ranks[number].back) / 100, prefix = 0;
    for (s32 shift = 6 * DIGIT_BITS; count && shift >= 0; shift -= DIGIT_BITS) {
        counts[threadIdx.x] = 0;
        __syncthreads();
#pragma unroll 4
        for (u64 at = threadIdx.x; at < count; at += RANK_THREADS) {
            const u64 bits = job.values[at] >> shift;
            if (bits >> DIGIT_BITS == prefix) atomicAdd(counts + bits % RANK_THREADS, 1u);
        }
        __syncthreads();
        u64 total;
        const u64 own = counts[threadIdx.x], before = block_exclusive_sum<RANK_THREADS>(own, total);
        if (before <= place && place < before + own) chosen_digit = threadIdx.x, chosen_before = before;
        __syncthreads();
        prefix = prefix << DIGIT_BITS | chosen_digit;
        place -= chosen_before;
    }
    if (threadIdx.x == 0) job.found[number] = count ? __longlong_as_double(prefix) : hole();
}
