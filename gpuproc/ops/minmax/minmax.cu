// The first pass of minmax: the extremes and count of each tile. A thread has all its 16-byte loads in flight
// at once, and takes whole units of narrow types packed; row ends and left-out values go element by element.
#include "ops/minmax/minmax.cuh"

// The values that count: those from `low` to `high` that are neither `hole` nor `ignored`. Those two are values
// of the image's type, or both NaN.
struct Counted {
    f64 low, high, hole, ignored;
};

// `Counted` in the type that values are compared as.
template <class T, bool FLOAT = Range<T>::FLOAT>
struct Filter {
    T low, high, hole, ignored;

    __device__ explicit Filter(const Counted& counted)
        : low(counted.low), high(counted.high), hole(counted.hole), ignored(counted.ignored) {}

    __device__ bool passes(T value) const {
        return (low <= value) & (value <= high) & (value != hole) & (value != ignored);
    }
};

template <class T>
struct Filter<T, false> {
    u32 low, span;
    s32 hole, ignored;
    bool no_gaps;

    __device__ explicit Filter(const Counted& counted) {
        low = __double2int_rn(counted.low), span = __double2int_rn(counted.high) - low;
        no_gaps = counted.hole != counted.hole;
        hole = no_gaps ? Range<T>::highest() : s32(counted.hole), ignored = no_gaps ? hole : s32(counted.ignored);
    }

    // Only s32 has no value to spare for "none".
    __device__ bool passes(s32 value) const {
        return (value - low <= span) & (((value != hole) & (value != ignored)) | (sizeof(T) == 4 && no_gaps));
    }
};

// Those of `pixels`, a bit for each from (x, y) on, that a mask of any type selects.
__device__ __noinline__ u32 selected_among(u32 pixels, const Mask mask, s32 x, s32 y) {
    u32 selected = 0;
#pragma unroll 1
    for (int i = 0; pixels >> i; ++i) selected |= u32(selects(mask, x + i, y)) << i;
    return selected;
}

// A bit for each non-zero byte of COUNT aligned ones.
template <int COUNT>
__device__ inline u32 nonzero_bytes(const u8* bytes) {
    if constexpr (COUNT == 1) return bytes[0] != 0;
    else if constexpr (COUNT == 2) return (bytes[0] != 0) | (bytes[1] != 0) << 1;
    else {
        const auto words = *reinterpret_cast<const Vector<u32, COUNT / 4>*>(bytes);
        u32 bits = 0;
#pragma unroll
        for (int i = 0; i < COUNT / 4; ++i) {
            const u32 tops = (((words.at[i] & 0x7f7f7f7f) + 0x7f7f7f7f) | words.at[i]) & 0x80808080;
            bits |= (tops * 0x00204081 >> 28) << 4 * i;  // the product gathers the four top bits
        }
        return bits;
    }
}

template <bool GREATEST, bool SIGNED>
__device__ inline u32 better_halves(u32 a, u32 b, u32 c) {
#if __CUDA_ARCH__ >= 900
    if (SIGNED) return GREATEST ? __vimax3_s16x2(a, b, c) : __vimin3_s16x2(a, b, c);
    return GREATEST ? __vimax3_u16x2(a, b, c) : __vimin3_u16x2(a, b, c);
#else
    if (SIGNED) return GREATEST ? __vmaxs2(__vmaxs2(a, b), c) : __vmins2(__vmins2(a, b), c);
    return GREATEST ? __vmaxu2(__vmaxu2(a, b), c) : __vminu2(__vminu2(a, b), c);
#endif
}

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
struct Scan {
    using Value = typename Range<T>::Value;
    static constexpr int PIXEL = sizeof(T) * CHANNELS, WORDS = unit_words(PIXEL), UNITS = units_per_thread(PIXEL);
    static constexpr int PIXELS = 16 * WORDS / PIXEL;
    static constexpr u32 WHOLE = (1u << PIXELS) - 1;

    Word units[UNITS][WORDS];
    u32 selected[UNITS];  // a bit for each pixel of a unit that is still to be counted
    Tally<T, CHANNELS> tally;

    // For rows that follow one another with no padding.
    __device__ void load_dense(const Image& image, u64 first) {
        const Word* from = image.row<const Word>(0) + first * WORDS;
#pragma unroll
        for (int i = 0; i < UNITS; ++i) {
            selected[i] = WHOLE;
#pragma unroll
            for (int word = 0; word < WORDS; ++word) units[i][word] = from[i * THREADS * WORDS + word];
        }
    }

    __device__ void load(const Image& image, const Mask& mask, u64 first) {
        const u32 across = (u32(image.width) + PIXELS - 1) / PIXELS, height = image.height;
        const u32 last_unit = WHOLE >> (across * PIXELS - image.width);
        u32 column[UNITS], y[UNITS];
        y[0] = u32(first / across), column[0] = u32(first) - y[0] * across;
#pragma unroll
        for (int i = 0; i < UNITS; ++i) {
            if (i) {
                column[i] = column[i - 1] + THREADS % across, y[i] = y[i - 1] + THREADS / across;
                if (column[i] >= across) column[i] -= across, ++y[i];
            }
            selected[i] = y[i] >= height ? 0 : column[i] == across - 1 ? last_unit : WHOLE;
        }
        if (mask.image.data && mask.channels * mask.element_bytes == 1) {
#pragma unroll
            for (int i = 0; i < UNITS; ++i)
                selected[i] &= nonzero_bytes<PIXELS>(mask.image.row<u8>(min(y[i], height - 1)) + column[i] * PIXELS);
        } else if (mask.image.data) {
#pragma unroll
            for (int i = 0; i < UNITS; ++i) selected[i] = selected_among(selected[i], mask, column[i] * PIXELS, y[i]);
        }
#pragma unroll
        for (int i = 0; i < UNITS; ++i) {
            const Word* from = image.row<const Word>(y[i]) + u64(column[i]) * WORDS;
#pragma unroll
            for (int word = 0; word < WORDS; ++word)
                if (selected[i] >> (16 * word / PIXEL)) units[i][word] = from[word];
        }
    }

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
    const u64 start = u64(tile) * (THREADS * Own::UNITS), end = start + THREADS * Own::UNITS;
    const bool dense = image.pitch == s64(image.width) * Own::PIXEL && end * Own::WORDS * 16 <= u64(image.pitch * image.height);

    // Each __syncwarp keeps the compiler from moving loads down to their uses: all are in flight together.
    Own scan;
    if (dense && any_value && !job.mask.image.data) {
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
