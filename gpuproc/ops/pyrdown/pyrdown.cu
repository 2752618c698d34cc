// One level of a Gaussian pyramid. Narrow types are blurred sideways on packed words.
#include "ops/pyrdown/tile.cuh"

__device__ inline s64 term(s32 value) { return value; }
__device__ inline FloatSum<f32> term(f32 value) { return {value, value * (1.0f / 256)}; }
__device__ inline FloatSum<f64> term(f64 value) { return {value, value * (1.0 / 256)}; }

__device__ inline s32 mean(s64 sum) { return s32((sum + 128) >> 8); }

template <class T>
__device__ inline T mean(FloatSum<T> sum) {
    return sum.plain - sum.plain == 0 ? sum.plain * T(1.0 / 256) : sum.scaled;
}

// The elements of `word`, each times its byte of `weights`, added to `sum`.
template <class T>
__device__ inline s32 dot(u32 word, u32 weights, s32 sum) {
    constexpr bool SIGNED = T(-1) < 0;
    if constexpr (sizeof(T) == 1) return SIGNED ? __dp4a(s32(word), s32(weights), sum) : __dp4a(word, weights, u32(sum));
    else return SIGNED ? __dp2a_lo(s32(word), s32(weights), sum) : __dp2a_lo(word, weights, u32(sum));
}

template <bool NARROW, class T>
struct Types {
    using Word = T;
    using Sum = decltype(term(T()));
};

template <class T>
struct Types<true, T> {
    using Word = u32;
    using Sum = s32;
};

// A thread's part of one source row, blurred sideways at its even pixels.
template <class T, int CHANNELS>
struct Blurred {
    using Shape = Tile<T, CHANNELS>;
    static constexpr bool NARROW = sizeof(T) < 4;
    using Word = typename Types<NARROW, T>::Word;
    using Sum = typename Types<NARROW, T>::Sum;
    static constexpr int PER_WORD = sizeof(Word) / sizeof(T);

    Sum at[Shape::ELEMENTS];

    __device__ explicit Blurred(const u8* column) {
        constexpr int PER_LOAD = Shape::LOAD / sizeof(Word);
        constexpr int BEFORE = (2 * Shape::PIXEL + Shape::LOAD - 1) / Shape::LOAD;
        constexpr int LOADS = BEFORE + (2 * Shape::COLUMN + Shape::PIXEL + Shape::LOAD - 1) / Shape::LOAD;
        Vector<Word, PER_LOAD> window[LOADS];
#pragma unroll
        for (int i = 0; i < LOADS; ++i) window[i] = reinterpret_cast<const Vector<Word, PER_LOAD>*>(column)[i - BEFORE];
        const auto word = [&](int index) { return window[index / PER_LOAD].at[index % PER_LOAD]; };
#pragma unroll
        for (int i = 0; i < Shape::ELEMENTS; ++i) {
            const int first = BEFORE * PER_LOAD * PER_WORD + (i / CHANNELS * 2 - 2) * CHANNELS + i % CHANNELS;
            if constexpr (NARROW) {
                // One dot product for each word that holds a tap. Starting at 8 adds the 128 that rounds.
                at[i] = 8;
                u32 weights = 0;
#pragma unroll
                for (int tap = 0; tap < 5; ++tap) {
                    const int element = first + tap * CHANNELS;
                    weights |= (tap == 2 ? 6 : tap % 2 ? 4 : 1) << element % PER_WORD * 8;
                    if (tap == 4 || (element + CHANNELS) / PER_WORD != element / PER_WORD) {
                        at[i] = dot<T>(word(element / PER_WORD), weights, at[i]);
                        weights = 0;
                    }
                }
            } else {
                const auto tap = [&](int index) { return term(word(first + index * CHANNELS)); };
                at[i] = binomial(tap(0), tap(1), tap(2), tap(3), tap(4));
            }
        }
    }

    // Word `index` of the result. For narrow types, leaving out each sum's lowest byte divides it by 256.
    __device__ static Word result(const Sum* sums, int index) {
        const Sum* own = sums + index * PER_WORD;
        if constexpr (sizeof(T) == 1)
            return __byte_perm(__byte_perm(own[0], own[1], 0x51), __byte_perm(own[2], own[3], 0x51), 0x5410);
        else if constexpr (sizeof(T) == 2) return __byte_perm(own[0], own[1], 0x6521);
        else return mean(own[0]);
    }
};

template <class T, int CHANNELS>
__global__ void __launch_bounds__(THREADS)
    pyrdown(const __grid_constant__ Batch<PyrDownJob> batch, s32 border, f64 constant) {
    using Row = Blurred<T, CHANNELS>;
    halve<T, CHANNELS, typename Row::Word, true>(
        batch, border, constant, [](const u8* column) { return Row(column); },
        [](const typename Row::Sum* sums, int index) { return Row::result(sums, index); });
}
