// Histograms. A block counts its tile in shared memory and adds that to the image's counts. Bytes are counted
// by value and put into bins afterwards; wider values find their bin at once.
#include "ops/stats/stats.cuh"

// The bins of each channel that are in shared memory. The others are counted in global memory.
constexpr u32 SHARED_BINS = 2048;
constexpr u32 NO_BIN = 0xffffffff;

// Decoded values from `first` to `last` go into `number` bins that cover `span`.
struct Binning {
    f64 offset, scale, first, last, span, number;

    __device__ u32 bin(f64 stored) const {
        const f64 value = scale == 1 ? stored : (stored - offset) / scale;
        if (!(first <= value && value <= last)) return NO_BIN;
        return min(u32(__dmul_rn(value - first, number) / span), u32(number) - 1);
    }
};

// Not inlined, because the code would be repeated for each of a thread's 64 values.
__device__ __noinline__ u32 bin_of(const Binning& binning, f64 stored) { return binning.bin(stored); }

template <class T, int CHANNELS>
__global__ void __launch_bounds__(THREADS) stats_histogram(
    const __grid_constant__ Work work, const Counted counted, const __grid_constant__ Binning binning, u64* counts) {
    using Loaded = Units<T, CHANNELS>;
    constexpr bool BY_VALUE = sizeof(T) == 1;
    constexpr u32 SLOTS = BY_VALUE ? 256 : SHARED_BINS;
    __shared__ u32 slots[CHANNELS][SLOTS];
    const u32 index = work.index_of(blockIdx.x), bins = u32(binning.number), used = BY_VALUE ? SLOTS : min(bins, SLOTS);
    const StatsJob job = work.job(index);
    const Tile<Loaded> tile(job);
    const Filter<T> filter(counted);
    counts += u64(index) * CHANNELS * bins;
    for (u32 c = 0; c < CHANNELS; ++c)
        for (u32 slot = threadIdx.x; slot < used; slot += THREADS) slots[c][slot] = 0;
    __syncthreads();

#pragma unroll 1
    for (u64 start = tile.start; start < tile.end; start += Loaded::PER_BLOCK) {
        Loaded loaded = {};
        loaded.load(job.image, job.mask, start + threadIdx.x);
        __syncwarp();
#pragma unroll
        for (int i = 0; i < Loaded::UNITS; ++i) {
            if (!loaded.selected[i]) continue;
#pragma unroll
            for (int place = 0; place < Loaded::PIXELS * CHANNELS; ++place) {
                if (!(loaded.selected[i] >> place / CHANNELS & 1)) continue;
                const T value = element<T>(loaded.units[i], place);
                const u32 c = place % CHANNELS;
                if constexpr (BY_VALUE) {
                    atomicAdd(&slots[c][u8(value)], 1u);
                } else if (filter.passes(value)) {
                    const u32 bin = bin_of(binning, value);
                    if (bin < SLOTS) atomicAdd(&slots[c][bin], 1u);
                    else if (bin != NO_BIN) atomicAdd(counts + c * bins + bin, u64(1));
                }
            }
        }
    }
    __syncthreads();

    for (u32 slot = threadIdx.x; slot < used; slot += THREADS) {
        const u32 bin = !BY_VALUE ? slot : filter.passes(T(slot)) ? binning.bin(T(slot)) : NO_BIN;
        for (u32 c = 0; c < CHANNELS; ++c)
            if (slots[c][slot] && bin != NO_BIN) atomicAdd(counts + c * bins + bin, u64(slots[c][slot]));
    }
}
