// One pyramid level of an image with holes: the weighted mean of the valid values under the 5 x 5 kernel, over
// a divisor of 2 for disparities and else 1. Sums of integers are exact, so one division gives the CPU's bits.
#include "ops/holes/holes.cuh"
#include "ops/pyrdown/tile.cuh"

template <class Number>
struct Weighted {
    Number total;
    u32 weight;
};

template <class Number>
__device__ inline Weighted<Number> binomial(Weighted<Number> a, Weighted<Number> b, Weighted<Number> c, Weighted<Number> d,
                                            Weighted<Number> e) {
    return {binomial(a.total, b.total, c.total, d.total, e.total), binomial(a.weight, b.weight, c.weight, d.weight, e.weight)};
}

// Types of 8 and 16 bits, in whole numbers. Signed values are moved up by an even BIAS, to divide unsigned.
template <class T>
struct NarrowMean {
    using Word = u32;
    using Sum = Weighted<u32>;
    static constexpr s32 BIAS = s32(-LEAST_INTEGER<T>);
    u32 low, count, marker, offset, divisor;

    __device__ NarrowMean(const Holes& holes, s32 divisor) : marker(s32(holes.marker) + BIAS), divisor(divisor) {
        const f64 first = ceil(fmin(fmax(holes.low, holes.least), holes.greatest + 1));
        low = s32(first) + BIAS;
        count = u32(fmax(floor(fmin(holes.high, holes.greatest)) - first + 1, 0.0));
        offset = s32(holes.offset) + BIAS * (divisor - 1);
    }

    __device__ u32 term(const u32* words, int index) const {
        constexpr int PER_WORD = 4 / sizeof(T);
        const u32 value = T(words[index / PER_WORD] >> index % PER_WORD * 8 * sizeof(T)) + BIAS;
        // The weight is kept in the bits above the value, so that one sum adds both.
        return value - low < count ? 0 : value + (1 << 24);
    }

    __device__ static Sum widened(u32 both) { return {both & 0xffffff, both >> 24}; }

    __device__ u32 mean(Sum sum) const {
        const u32 total = sum.total + offset * sum.weight, parts = max(divisor * sum.weight, 1u);
        const u32 whole = total / parts;
        u32 rounded = whole + (2 * (total - whole * parts) + whole % 2 > parts);
        if (rounded - low < count) rounded += rounded > whole ? -1 : 1;
        return (sum.weight ? rounded : marker) - BIAS;
    }

    __device__ u32 word(const Sum* sums, int index) const {
        const Sum* own = sums + index * (4 / sizeof(T));
        if constexpr (sizeof(T) == 2) return __byte_perm(mean(own[0]), mean(own[1]), 0x5410);
        else return __byte_perm(__byte_perm(mean(own[0]), mean(own[1]), 0x40), __byte_perm(mean(own[2]), mean(own[3]), 0x40), 0x5410);
    }
};

__device__ inline f64 summand(s32 value) { return value; }
__device__ inline f64 summand(f32 value) { return value; }
__device__ inline FloatSum<f64> summand(f64 value) { return {value, value * (1.0 / 256)}; }

// The other types, in f64.
template <class T>
struct WideMean {
    using Word = T;
    using Sum = Weighted<decltype(summand(T()))>;
    const Holes& holes;
    s32 divisor;

    __device__ Sum term(const T* words, int index) const {
        const T value = words[index];
        bool valid;
        if constexpr (IS_FLOAT<T>) valid = is_finite(value) & ((value < T(holes.low)) | (value > T(holes.high)));
        else valid = (value < holes.low) | (value > holes.high);
        return {summand(valid ? value : T(0)), valid};
    }

    __device__ static Sum widened(Sum sum) { return sum; }

    __device__ T word(const Sum* sums, int index) const {
        const Sum sum = sums[index];
        if (!sum.weight) return T(holes.marker);
        const f64 parts = divisor * sum.weight, offsets = holes.offset * sum.weight;
        u32 misfits = 0;  // A mean always fits its type.
        if constexpr (sizeof(T) < 8) return holes.settle<T>((sum.total + offsets) / parts, misfits);
        else return holes.settle<T>(is_finite(sum.total.plain) ? sum.total.plain / parts : sum.total.scaled / (parts / 256), misfits);
    }
};

template <class T, bool NARROW = (sizeof(T) < 4)>
struct MeanOf {
    using Type = WideMean<T>;
};

template <class T>
struct MeanOf<T, true> {
    using Type = NarrowMean<T>;
};

// A thread's part of one source row, blurred sideways at its even pixels.
template <class T, int CHANNELS, class Mean>
struct Blurred {
    using Shape = Tile<T, CHANNELS>;
    using Word = typename Mean::Word;
    using Sum = typename Mean::Sum;

    Sum at[Shape::ELEMENTS];

    __device__ Blurred(const u8* column, const Mean& mean) {
        constexpr int PER_LOAD = Shape::LOAD / sizeof(Word);
        constexpr int BEFORE = (2 * Shape::PIXEL + Shape::LOAD - 1) / Shape::LOAD;
        constexpr int LOADS = BEFORE + (2 * Shape::COLUMN + Shape::PIXEL + Shape::LOAD - 1) / Shape::LOAD;
        Word words[LOADS * PER_LOAD];
#pragma unroll
        for (int i = 0; i < LOADS; ++i) {
            const auto loaded = reinterpret_cast<const Vector<Word, PER_LOAD>*>(column)[i - BEFORE];
#pragma unroll
            for (int j = 0; j < PER_LOAD; ++j) words[i * PER_LOAD + j] = loaded.at[j];
        }
#pragma unroll
        for (int i = 0; i < Shape::ELEMENTS; ++i) {
            const int first = BEFORE * Shape::LOAD / int(sizeof(T)) + (i / CHANNELS * 2 - 2) * CHANNELS + i % CHANNELS;
            const auto tap = [&](int index) { return mean.term(words, first + index * CHANNELS); };
            at[i] = Mean::widened(binomial(tap(0), tap(1), tap(2), tap(3), tap(4)));
        }
    }
};

template <class T, int CHANNELS>
__global__ void __launch_bounds__(THREADS) pyrdown_holes(const __grid_constant__ Batch<PyrDownJob> batch, s32 border,
                                                         f64 constant, const __grid_constant__ Holes holes, s32 divisor) {
    using Mean = typename MeanOf<T>::Type;
    const Mean mean{holes, divisor};
    halve<T, CHANNELS, typename Mean::Word, false>(
        batch, border, constant, [&](const u8* column) { return Blurred<T, CHANNELS, Mean>(column, mean); },
        [&](const typename Mean::Sum* sums, int index) { return mean.word(sums, index); });
}
