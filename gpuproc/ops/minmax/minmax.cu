// The first pass of minmax: the extremes and count of each tile. A thread has all its 16-byte loads in flight
// at once, and takes whole units of narrow types packed; row ends and left-out values go element by element.
#include "ops/minmax/minmax.cuh"

// Running extremes of 8-bit or 16-bit units, two elements an instruction. A 16-bit comparison ranks by the
// high byte first, so it ranks the odd bytes of a word as it is, and the even bytes once it is shifted.
template <class T, int CHANNELS, bool GREATEST>
struct PackedBest {
    static constexpr bool SIGNED = T(-1) < 0;
    static constexpr int SHIFTS = 2 / sizeof(T), PER_QUAD = 4 / sizeof(T);
    static constexpr int PERIOD = CHANNELS == 3 ? 3 : CHANNELS > PER_QUAD ? 2 : 1;  // quads until channels repeat
    u32 best[PERIOD][SHIFTS];

    __device__ PackedBest() {
#pragma unroll
        for (int i = 0; i < PERIOD * SHIFTS; ++i)
            best[i / SHIFTS][i % SHIFTS] = (GREATEST ? 0 : 0xffffffff) ^ (SIGNED ? 0x80008000 : 0);
    }

    template <int WORDS>
    __device__ void add(const Word (&unit)[WORDS]) {
#pragma unroll
        for (int pair = 0; pair < 2 * WORDS; ++pair) {
            const int i = pair / PERIOD * 2 * PERIOD + pair % PERIOD, j = i + PERIOD;
#pragma unroll
            for (int shift = 0; shift < SHIFTS; ++shift) {
                u32& own = best[pair % PERIOD][shift];
                own = better_halves<GREATEST, SIGNED>(own, unit[i / 4].at[i % 4] << 8 * shift,
                                                      unit[j / 4].at[j % 4] << 8 * shift);
            }
        }
    }

    __device__ void merge_into(s32 (&values)[CHANNELS]) const {
#pragma unroll
        for (int i = 0; i < PERIOD * PER_QUAD; ++i) {
            const int byte = i % PER_QUAD * sizeof(T), shift = sizeof(T) == 1 && byte % 2 == 0;
            const T value = T(best[i / PER_QUAD][shift] >> 8 * (byte + shift));
            values[i % CHANNELS] = better<GREATEST>(values[i % CHANNELS], s32(value));
        }
    }
};

// A thread's extremes and counts so far.
template <class T, int CHANNELS>
struct Tally {
    using Value = typename Range<T>::Value;
    Value least[CHANNELS], greatest[CHANNELS];
    u32 count[CHANNELS];

    __device__ Tally() {
#pragma unroll
        for (int c = 0; c < CHANNELS; ++c) least[c] = Range<T>::highest(), greatest[c] = Range<T>::lowest(), count[c] = 0;
    }

    __device__ void add(int c, Value low, Value high, u32 number) {
        least[c] = min(least[c], low), greatest[c] = max(greatest[c], high), count[c] += number;
    }

    // Every thread must call it.
    __device__ void store_block_total(Partial<T>* first_channel, u32 tiles) {
        __shared__ Partial<Value> warps[CHANNELS][THREADS / WARP];
#pragma unroll
        for (int c = 0; c < CHANNELS; ++c) {
            const Partial<Value> warp{warp_best<false>(least[c]), warp_best<true>(greatest[c]), warp_sum(count[c])};
            if (threadIdx.x % WARP == 0) warps[c][threadIdx.x / WARP] = warp;
        }
        __syncthreads();
        if (threadIdx.x >= CHANNELS) return;
        Tally<T, 1> total;
        for (const Partial<Value>& warp : warps[threadIdx.x]) total.add(0, warp.least, warp.greatest, warp.count);
        first_channel[u64(threadIdx.x) * tiles] = {T(total.least[0]), T(total.greatest[0]), total.count[0]};
    }
};

template <class T, int CHANNELS>
struct Scan : Units<T, CHANNELS> {
    using Value = typename Range<T>::Value;
    using Base = Units<T, CHANNELS>;
    using Base::PIXELS, Base::UNITS, Base::WHOLE, Base::selected, Base::units;
    Tally<T, CHANNELS> tally;

    // Take the units that are wholly selected, when no value is to be left out but NaN.
    __device__ void add_whole_units() {
        if constexpr (sizeof(T) < 4) {
            PackedBest<T, CHANNELS, false> least;
            PackedBest<T, CHANNELS, true> greatest;
            u32 count = 0;
#pragma unroll
            for (int i = 0; i < UNITS; ++i)
                if (selected[i] == WHOLE) least.add(units[i]), greatest.add(units[i]), count += PIXELS, selected[i] = 0;
            least.merge_into(tally.least), greatest.merge_into(tally.greatest);
#pragma unroll
            for (int c = 0; c < CHANNELS; ++c) tally.count[c] += count;
        } else {
#pragma unroll
            for (int i = 0; i < UNITS; ++i) {
                if (selected[i] != WHOLE) continue;
                selected[i] = 0;
#pragma unroll
                for (int index = 0; index < PIXELS * CHANNELS; ++index) {
                    const Value value = element<T>(units[i], index);
                    tally.add(index % CHANNELS, value, value, value == value);
                }
            }
        }
    }

    __device__ void add_elements(const Counted& counted) {
        const Filter<T> filter(counted);
#pragma unroll
        for (int i = 0; i < UNITS; ++i) {
            if (!selected[i]) continue;
#pragma unroll
            for (int index = 0; index < PIXELS * CHANNELS; ++index) {
                const Value value = element<T>(units[i], index);
                const bool counts = bool(selected[i] & 1u << index / CHANNELS) & filter.passes(value);
                tally.add(index % CHANNELS, counts ? value : Range<T>::highest(), counts ? value : Range<T>::lowest(), counts);
            }
        }
    }
};

// Enough to keep memory busy. f64 needs more registers than 1024 threads leave each.
template <class T>
constexpr int RESIDENT_THREADS = sizeof(T) == 8 ? 512 : 1024;

// `any_value` says that `counted` leaves out nothing but NaN.
template <class T, int CHANNELS>
__global__ void __launch_bounds__(THREADS, RESIDENT_THREADS<T> / THREADS)
    minmax_tiles(const __grid_constant__ Batch<MinMaxJob> batch, const Counted counted, s32 any_value) {
    using Own = Scan<T, CHANNELS>;
    u32 tile;
    const MinMaxJob& job = batch.find(tile);
    const Image image = job.image;
    const u64 start = u64(tile) * Own::PER_BLOCK;

    // Each __syncwarp keeps the compiler from moving loads down to their uses: all are in flight together.
    Own scan;
    if (Own::is_dense(image, start) && any_value && !job.mask.image.data) {
        scan.load_dense(image, start + threadIdx.x);
        __syncwarp();
        scan.add_whole_units();
    } else {
        scan.load(image, job.mask, start + threadIdx.x);
        __syncwarp();
        if (any_value) scan.add_whole_units();
        scan.add_elements(counted);
    }
    scan.tally.store_block_total(reinterpret_cast<Partial<T>*>(job.partials) + tile, job.tiles);
}
