// The count, extremes and sums of each channel. `stats_tiles` streams the image and leaves a part for each
// tile, and `stats_totals` merges an image's parts in a fixed order, so a result repeats to the last bit.
//
// 8 and 16 bits are summed exactly, a packed word of one channel at a time. Wider types are summed in f64 as
// distances from a thread's first value, and merged as means and spreads (Chan et al.), so nothing cancels.
#include "ops/stats/stats.cuh"

// The sums of values that have been made unsigned.
struct Exact {
    u64 count;
    s32 least, greatest;
    u64 sum, squares, squares_high;

    __device__ static Exact none() { return {0, 0xffff, 0, 0, 0, 0}; }

    __device__ void merge(const Exact& other) {
        count += other.count, sum += other.sum, squares += other.squares;
        squares_high += other.squares_high + (squares < other.squares);
        least = min(least, other.least), greatest = max(greatest, other.greatest);
    }
};

// `spread` is the sum of the squared distances from the mean.
struct Spread {
    u64 count;
    f64 least, greatest, mean, spread;

    __device__ static Spread none() { return {0, Range<f64>::highest(), Range<f64>::lowest(), 0, 0}; }

    __device__ void merge(const Spread& other) {
        if (!other.count) return;
        const f64 distance = other.mean - mean, share = f64(other.count) / f64(count + other.count);
        spread += other.spread + distance * share * (distance * f64(count));
        mean += distance * share, count += other.count;
        least = min(least, other.least), greatest = max(greatest, other.greatest);
    }
};

template <class Part>
struct Total {
    Part part;
    s32 width, height;
};

// The first lane gets the merged parts of the first LANES.
template <u32 LANES, class Part>
__device__ inline Part warp_merge(Part part) {
#pragma unroll 1
    for (u32 step = LANES / 2; step; step /= 2) {
        u32 words[sizeof(Part) / 4];
        memcpy(words, &part, sizeof part);
#pragma unroll
        for (u32& word : words) word = __shfl_xor_sync(ALL_LANES, word, step);
        Part other;
        memcpy(&other, words, sizeof other);
        part.merge(other);
    }
    return part;
}

// The first thread of warp c gets the block's total of channel c. Every thread must call it.
template <int CHANNELS, class Part>
__device__ inline Part block_merge(const Part (&own)[CHANNELS]) {
    constexpr u32 WARPS = THREADS / WARP;
    __shared__ Part warps[CHANNELS][WARPS];
    const u32 warp = threadIdx.x / WARP;
#pragma unroll
    for (int c = 0; c < CHANNELS; ++c) {
        const Part merged = warp_merge<WARP>(own[c]);
        if (threadIdx.x % WARP == 0) warps[c][warp] = merged;
    }
    __syncthreads();
    return warp < CHANNELS ? warp_merge<WARPS>(warps[warp][threadIdx.x % WARPS]) : Part::none();
}

// A thread's running sums of a type of 32 or 64 bits.
template <class T, int CHANNELS, bool PACKED = sizeof(T) < 4>
struct Sums {
    using Part = Spread;
    using Loaded = Units<T, CHANNELS>;
    T least[CHANNELS], greatest[CHANNELS];
    f64 origin[CHANNELS] = {}, sum[CHANNELS] = {}, squares[CHANNELS] = {};
    u32 count[CHANNELS] = {};
    const Filter<T> filter;

    __device__ explicit Sums(const Counted& counted) : filter(counted) {
#pragma unroll
        for (int c = 0; c < CHANNELS; ++c) least[c] = Range<T>::highest(), greatest[c] = Range<T>::lowest();
    }

    // PLAIN promises that every pixel is selected, and that `filter` has no gaps.
    template <bool PLAIN>
    __device__ void add(const Word* unit, u32 selected) {
#pragma unroll
        for (int index = 0; index < Loaded::PIXELS * CHANNELS; ++index) {
            const int c = index % CHANNELS;
            if (!PLAIN && !(selected >> index / CHANNELS & 1)) continue;
            const T value = element<T>(unit, index);
            bool passes;
            if constexpr (PLAIN && Range<T>::FLOAT) passes = fabs(value) <= filter.high;
            else passes = filter.passes(value);
            const f64 wide = value;
            if (!count[c]) origin[c] = wide;
            if (passes) {
                const f64 distance = wide - origin[c];
                sum[c] += distance, squares[c] = fma(distance, distance, squares[c]), ++count[c];
                least[c] = min(least[c], value), greatest[c] = max(greatest[c], value);
            }
        }
    }

    __device__ Spread part(int c) const {
        if (!count[c]) return Spread::none();
        const f64 drift = sum[c] / count[c];
        return {count[c], f64(least[c]), f64(greatest[c]), origin[c] + drift, max(squares[c] - drift * sum[c], 0.0)};
    }
};

// The same for 8 and 16 bits. A thread sees at most 512 values, so only squares of 16 bits need 64.
template <class T, int CHANNELS>
struct Sums<T, CHANNELS, true> {
    using Part = Exact;
    using Loaded = Units<T, CHANNELS>;
    static constexpr bool BYTES = sizeof(T) == 1;
    static constexpr u32 PER_WORD = 4 / sizeof(T), BITS = 8 * sizeof(T), FULL = (1u << BITS) - 1;
    static constexpr u32 ONES = BYTES ? 0x01010101 : 0x00010001, BIAS = T(-1) < 0 ? FULL / 2 + 1 : 0;

    u32 least[CHANNELS], greatest[CHANNELS] = {};  // in halves; of bytes, in each half's high byte
    u32 sum[CHANNELS] = {}, bits_counted[CHANNELS] = {}, byte_squares[CHANNELS] = {};
    u64 squares[CHANNELS] = {};
    u32 low, high, hole, ignored;  // made unsigned, in every place of a word
    bool has_gaps, has_ends;

    __device__ static u32 packed(f64 value) { return u32(s32(min(max(value + BIAS, 0.0), f64(FULL)))) * ONES; }

    __device__ explicit Sums(const Counted& counted) {
        low = packed(counted.low), high = packed(counted.high), has_ends = low || ~high;
        has_gaps = counted.hole == counted.hole;
        hole = has_gaps ? packed(counted.hole) : 0, ignored = has_gaps ? packed(counted.ignored) : 0;
#pragma unroll
        for (int c = 0; c < CHANNELS; ++c) least[c] = ~0u;
    }

    // Channel c of the PER_WORD pixels from `first` on.
    __device__ static u32 gather(const Word* unit, u32 first, u32 c) {
        const auto word = [&](u32 index) { return unit[index / PER_WORD / 4].at[index / PER_WORD % 4]; };
        const auto pair = [&](u32 pixel) {
            const u32 a = pixel * CHANNELS + c, b = a + CHANNELS;
            const u32 selector = BYTES ? 0x40 + a % 4 + b % 4 * 0x10 : 0x5410 + a % 2 * 0x22 + b % 2 * 0x2200;
            return __byte_perm(word(a), word(b), selector);
        };
        if constexpr (CHANNELS == 1) return word(first);
        else if constexpr (BYTES) return __byte_perm(pair(first), pair(first + 2), 0x5410);
        else return pair(first);
    }

    // All ones in the place of each value that counts.
    __device__ u32 passing(u32 word) const {
        u32 keep = ~0u;
        if (has_gaps) keep = BYTES ? __vcmpne4(word, hole) & __vcmpne4(word, ignored) : __vcmpne2(word, hole) & __vcmpne2(word, ignored);
        // Only an encoding of 16 bits or more has a range of holes.
        if (!BYTES && has_ends) keep &= __vcmpgeu2(word, low) & __vcmpgeu2(high, word);
        return keep;
    }

    template <bool PLAIN>
    __device__ void add(const Word* unit, u32 selected) {
#pragma unroll
        for (u32 first = 0; first < Loaded::PIXELS; first += PER_WORD) {
            // The first product moves each pixel's bit to the foot of its place.
            const u32 bits = selected >> first & ((1u << PER_WORD) - 1);
            const u32 chosen = (bits * (BYTES ? 0x00204081 : 0x8001) & ONES) * FULL;
#pragma unroll
            for (u32 c = 0; c < CHANNELS; ++c) {
                const u32 word = gather(unit, first, c) ^ BIAS * ONES, keep = PLAIN ? ~0u : chosen & passing(word);
                const u32 or_zero = word & keep, or_full = word | ~keep;
                least[c] = better_halves<false, false>(least[c], or_full, BYTES ? or_full << 8 : or_full);
                greatest[c] = better_halves<true, false>(greatest[c], or_zero, BYTES ? or_zero << 8 : or_zero);
                bits_counted[c] += __popc(keep);
                if constexpr (BYTES) {
                    sum[c] = __dp4a(or_zero, ONES, sum[c]);
                    byte_squares[c] = __dp4a(or_zero, or_zero, byte_squares[c]);
                } else {
                    const u32 even = or_zero & FULL, odd = or_zero >> 16;
                    sum[c] += even + odd, squares[c] += u64(even) * even + u64(odd) * odd;
                }
            }
        }
    }

    __device__ Exact part(int c) const {
        const s32 low = min(least[c] & 0xffff, least[c] >> 16) >> (16 - BITS);
        const s32 high = max(greatest[c] & 0xffff, greatest[c] >> 16) >> (16 - BITS);
        return {bits_counted[c] / BITS, low, high, sum[c], BYTES ? byte_squares[c] : squares[c], 0};
    }
};

// The most blocks that still leave a thread the registers for its loads and its sums.
template <class T, int CHANNELS>
constexpr int RESIDENT_BLOCKS = sizeof(T) * CHANNELS <= 4 ? 3 : 2;

template <class T, int CHANNELS>
__global__ void __launch_bounds__(THREADS, RESIDENT_BLOCKS<T, CHANNELS>)
    stats_tiles(const __grid_constant__ Work work, const Counted counted) {
    using Loaded = Units<T, CHANNELS>;
    using Part = typename Sums<T, CHANNELS>::Part;
    const StatsJob job = work.job(work.index_of(blockIdx.x));
    const Tile<Loaded> tile(job);
    const bool plain = !job.mask.image.data && counted.hole != counted.hole && counted.low == -counted.high;

    // Each __syncwarp keeps the compiler from moving loads down to their uses: all are in flight together.
    Sums<T, CHANNELS> sums(counted);
    u64 start = tile.start;
#pragma unroll 1
    for (; plain && start < tile.end && Loaded::is_dense(job.image, start); start += Loaded::PER_BLOCK) {
        Loaded loaded;
        loaded.load_dense(job.image, start + threadIdx.x);
        __syncwarp();
#pragma unroll
        for (int i = 0; i < Loaded::UNITS; ++i) sums.template add<true>(loaded.units[i], Loaded::WHOLE);
    }
#pragma unroll 1
    for (; start < tile.end; start += Loaded::PER_BLOCK) {
        Loaded loaded = {};
        loaded.load(job.image, job.mask, start + threadIdx.x);
        __syncwarp();
#pragma unroll
        for (int i = 0; i < Loaded::UNITS; ++i)
            if (loaded.selected[i]) sums.template add<false>(loaded.units[i], loaded.selected[i]);
    }

    Part own[CHANNELS];
#pragma unroll
    for (int c = 0; c < CHANNELS; ++c) own[c] = sums.part(c);
    const Part total = block_merge(own);
    const u32 channel = threadIdx.x / WARP;
    if (threadIdx.x % WARP == 0 && channel < CHANNELS)
        static_cast<Part*>(work.parts)[u64(job.first_tile) * (CHANNELS - 1) + u64(channel) * job.tiles + blockIdx.x] = total;
}

// A block for each channel of each image. It has THREADS threads, or where the images are small one warp.
template <class Part>
__global__ void __launch_bounds__(THREADS)
    stats_totals(const __grid_constant__ Work work, u32 channels, Total<Part>* totals) {
    const StatsJob job = work.job(blockIdx.x / channels);
    const Part* parts = static_cast<const Part*>(work.parts) + u64(job.first_tile) * channels + u64(blockIdx.x % channels) * job.tiles;
    Part total = parts[0];
    if (job.tiles > 1) {
        constexpr u32 AT_ONCE = 8;
        Part own[1] = {Part::none()};
        for (u32 first = threadIdx.x; first < job.tiles; first += AT_ONCE * blockDim.x) {
            Part loaded[AT_ONCE];
#pragma unroll
            for (u32 i = 0; i < AT_ONCE; ++i) loaded[i] = parts[min(first + i * blockDim.x, job.tiles - 1)];
#pragma unroll
            for (u32 i = 0; i < AT_ONCE; ++i)
                if (first + i * blockDim.x < job.tiles) own[0].merge(loaded[i]);
        }
        total = blockDim.x == WARP ? warp_merge<WARP>(own[0]) : block_merge(own);
    }
    if (threadIdx.x == 0) totals[blockIdx.x] = {total, job.image.width, job.image.height};
}
