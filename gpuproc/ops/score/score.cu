// The sums of a score: those of each tile, and then of each map, in a fixed order so that results are repeatable.
// `score_any` follows every rule, a pixel at a time. `score_plain` is for the usual maps, with wide loads.
#include "ops/score/score.cuh"

constexpr u32 TOTAL_THREADS = 128;

// One thread's share. The slots of the two sums stay 0 in `counts`.
struct Tally {
    u32 counts[SLOTS] = {};
    f64 errors = 0, squares = 0;

    __device__ void add(const Rules& rules, f64 prediction, f64 truth, bool scored, bool predicted) {
        const f64 error = scored & predicted ? fabs(prediction - truth) : 0.0;
        counts[SCORED] += scored;
        counts[PREDICTED] += scored & predicted;
        counts[ZEROS] += scored & (truth <= 0);
        counts[OUTLIERS] += (error > 3) & (20 * error > fabs(truth));
        errors += error;
        squares += error * error;
#pragma unroll
        for (u32 i = 0; i < THRESHOLDS; ++i) counts[ABOVE + i] += error > rules.thresholds[i];
    }

    // Every thread must call it.
    __device__ void store(const Job& job, u32 tile) const {
        __shared__ f64 of_warps[THREADS / WARP][SLOTS];
#pragma unroll
        for (u32 slot = SCORED; slot < SLOTS; ++slot) {
            const f64 sum = slot == ERRORS    ? warp_sum(errors)
                            : slot == SQUARES ? warp_sum(squares)
                                              : f64(warp_sum(counts[slot]));
            if (threadIdx.x % WARP == 0) of_warps[threadIdx.x / WARP][slot] = sum;
        }
        __syncthreads();
        if (threadIdx.x >= SLOTS) return;
        f64 sum = 0;
        if (threadIdx.x != PIXELS)
            for (u32 warp = 0; warp < THREADS / WARP; ++warp) sum += of_warps[warp][threadIdx.x];
        else if (tile == 0)
            sum = f64(job.truth.width) * job.truth.height;
        reinterpret_cast<f64*>(job.target)[u64(threadIdx.x) * job.tiles + tile] = sum;
    }
};

__device__ inline void score_tile(const Job& job, const Rules& rules, u32 tile) {
    Tally tally;
    for (u32 round = 0; round < ROUNDS; ++round) {
        const Run run = run_of(job, tile, round);
        for (s32 x = threadIdx.x % WARP; x < run.length; x += WARP) {
            const Pixel pixel(job, rules, run.x + x, run.y);
            tally.add(rules, pixel.prediction, pixel.truth, is_finite(pixel.truth), is_finite(pixel.prediction));
            tally.counts[UNEQUAL] += pixel.unequal;
            tally.counts[UNEQUAL_TRUTH] += pixel.unequal_truth;
        }
    }
    tally.store(job, tile);
}

__global__ void __launch_bounds__(THREADS) score_any(const __grid_constant__ Batch<Job> batch,
                                                     const __grid_constant__ Rules rules) {
    u32 tile;
    const Job& job = batch.find(tile);
    score_tile(job, rules, tile);
}

// For the maps in which -1 turned out to be a value. See negatives.cuh.
__global__ void __launch_bounds__(THREADS) redo_score(const __grid_constant__ Batch<Job> batch,
                                                      const __grid_constant__ Rules rules, u32 blocks) {
    u32 block;
    const Job& job = batch.find(block);
    if (!has_both_negatives(job.prediction_negatives) && !has_both_negatives(job.truth_negatives)) return;
    for_each_tile(block, blocks, job.tiles, [&](u32 tile) { score_tile(job, rules, tile); });
}

// A lane's pixels of one run. Masks here are one byte a pixel.
template <class P, class T, bool MASKED>
struct Shares {
    Share<P, PER_LANE> predictions;
    Share<T, PER_LANE> truths;
    Share<u8, PER_LANE> mask;
    s32 length;

    __device__ Shares(const Job& job, const Run& run)
        : predictions(job.prediction.image(), run),
          truths(job.truth, run),
          mask(job.mask.image(), {run.x, run.y, MASKED ? run.length : 0}),
          length(run.length) {}

    template <bool FULL>
    __device__ bool selects(const Mask& rule, u32 i) const {
        const bool inside = FULL || place_in_run(i) < length;
        return MASKED ? inside & ((mask[i] == u32(rule.value)) == (rule.by_value != 0)) : inside;
    }
};

// In a float map with no stated encoding, flags the negative values and replaces -1 with NaN.
template <class T>
__device__ inline void minus_one_to_nan(Share<T, PER_LANE>& share, u32* negatives, s32 run_length) {
    if constexpr (IS_FLOAT<T>) {
        static_assert(sizeof(T) == 4);
        if (!flag_negatives<T, PER_LANE>(negatives, share, run_length)) return;
#pragma unroll
        for (u32 i = 0; i < PER_LANE; ++i)
            if (share[i] == -1) share.loads[i / 4].at[i % 4] = 0x7fc00000u;
    }
}

// The scales are powers of two, so `unscale` is exact.
template <bool FULL, class P, class T, bool MASKED>
__device__ inline void add_run(Tally& tally, const Rules& rules, const Shares<P, T, MASKED>& shares) {
    const Codec &ours = rules.prediction.codec, &theirs = rules.truth.codec;
#pragma unroll
    for (u32 i = 0; i < PER_LANE; ++i) {
        const P stored = shares.predictions[i];
        const T true_stored = shares.truths[i];
        bool scored = shares.template selects<FULL>(rules.mask, i), predicted = true;
        // Floats here are raw, which spares them most of the f64.
        if constexpr (IS_FLOAT<T>) scored &= is_finite(true_stored);
        else scored &= !theirs.is_marked(true_stored);
        if constexpr (IS_FLOAT<P>) predicted = is_finite(stored);
        else predicted = !ours.is_marked(stored);
        tally.add(rules, IS_FLOAT<P> ? f64(stored) : ours.unscale(stored),
                  IS_FLOAT<T> ? f64(true_stored) : theirs.unscale(true_stored), scored, predicted);
    }
}

template <class P, class T, bool MASKED>
__global__ void __launch_bounds__(THREADS, 3) score_plain(const __grid_constant__ Batch<Job> batch,
                                                          const __grid_constant__ Rules rules) {
    u32 tile;
    const Job& job = batch.find(tile);
    Tally tally;
#pragma unroll 1
    for (u32 round = 0; round < ROUNDS; ++round) {
        Shares<P, T, MASKED> shares(job, run_of(job, tile, round));
        minus_one_to_nan(shares.predictions, job.prediction_negatives, shares.length);
        minus_one_to_nan(shares.truths, job.truth_negatives, shares.length);
        if (shares.length == RUN) add_run<true>(tally, rules, shares);
        else if (shares.length) add_run<false>(tally, rules, shares);
    }
    tally.store(job, tile);
}

// Two 16-bit maps of one encoding, in which 0 is a hole. At four bytes a pixel f64 cannot keep up with memory,
// so this works in stored units, as whole numbers in f32. Those are exact, and a comparison of two of them is
// one saturating subtraction.
struct WholeTally {
    static constexpr f32 BIAS = 0x1p23f;
    f32 limits[THRESHOLDS], three, origin;
    f32 scored = 0, predicted = 0, outliers = 0, errors = 0, above[THRESHOLDS] = {};
    f64 squares = 0;

    __device__ WholeTally(const Rules& rules) {
        const Codec& codec = rules.truth.codec;
        three = floor(3 * codec.scale);
        origin = BIAS + f32(codec.offset);
#pragma unroll
        for (u32 i = 0; i < THRESHOLDS; ++i) limits[i] = fmin(floor(rules.thresholds[i] * codec.scale), 65536.0);
    }

    // BIAS plus the stored value.
    static __device__ f32 biased(const Share<u16, PER_LANE>& share, u32 i) {
        return __uint_as_float(__byte_perm(share.loads[i / 4].at[i / 2 % 2], 0x4B000000u, i % 2 ? 0x7432 : 0x7410));
    }

    template <bool FULL, bool MASKED>
    __device__ void add(const Rules& rules, const Shares<u16, u16, MASKED>& shares) {
#pragma unroll
        for (u32 i = 0; i < PER_LANE; ++i) {
            const f32 prediction = biased(shares.predictions, i), truth = biased(shares.truths, i);
            const f32 counts = shares.template selects<FULL>(rules.mask, i) ? __saturatef(truth - BIAS) : 0.0f;
            const f32 both = counts * __saturatef(prediction - BIAS);
            const f32 error = fabsf(prediction - truth) * both;
            scored += counts;
            predicted += both;
            errors += error;  // at most 128 times 65535, which f32 holds
            squares += f64(error) * f64(error);
            outliers += __saturatef(error - three) * __saturatef(20 * error - (truth - origin));
#pragma unroll
            for (u32 at = 0; at < THRESHOLDS; ++at) above[at] += __saturatef(error - limits[at]);
        }
    }
};

template <bool MASKED>
__global__ void __launch_bounds__(THREADS, 4) score_whole(const __grid_constant__ Batch<Job> batch,
                                                          const __grid_constant__ Rules rules) {
    u32 tile;
    const Job& job = batch.find(tile);
    WholeTally whole(rules);
#pragma unroll 1
    for (u32 round = 0; round < ROUNDS; ++round) {
        const Shares<u16, u16, MASKED> shares(job, run_of(job, tile, round));
        if (shares.length == RUN) whole.add<true>(rules, shares);
        else if (shares.length) whole.add<false>(rules, shares);
    }
    const f64 unit = rules.truth.codec.reciprocal;
    Tally tally;
    tally.counts[SCORED] = whole.scored;
    tally.counts[PREDICTED] = whole.predicted;
    tally.counts[OUTLIERS] = whole.outliers;
    tally.errors = whole.errors * unit;
    tally.squares = whole.squares * unit * unit;
#pragma unroll
    for (u32 i = 0; i < THRESHOLDS; ++i) tally.counts[ABOVE + i] = whole.above[i];
    tally.store(job, tile);
}

struct TotalJob {
    const f64* partials;
    f64* totals;
    u64 tiles;
};

// A block for each slot of each map.
__global__ void __launch_bounds__(TOTAL_THREADS) score_totals(const __grid_constant__ Batch<TotalJob> batch) {
    u32 slot;
    const TotalJob& job = batch.find(slot);
    const f64* partials = job.partials + slot * job.tiles;
    f64 sum = 0, total;
#pragma unroll 8
    for (u64 tile = threadIdx.x; tile < job.tiles; tile += TOTAL_THREADS) sum += partials[tile];
    block_exclusive_sum<TOTAL_THREADS>(sum, total);
    if (threadIdx.x == 0) job.totals[slot] = total;
}
