// Deflate's bit order and Huffman codes (RFC 1951), in shared memory.
#pragma once
#include "cuda/common.cuh"

// Reads words that are known to be there: it looks up to 64 bits past its position.
struct BitReader {
    const u32* words;
    u32 position, low, high;

    __device__ BitReader(const u32* words, u32 position)
        : words(words), position(position), low(words[position / 32]), high(words[position / 32 + 1]) {}

    __device__ u32 peek() const { return __funnelshift_r(low, high, position); }

    // Fewer than 32 bits.
    __device__ void skip(u32 bits) {
        const u32 before = position;
        position += bits;
        if ((position ^ before) & 32) low = high, high = words[position / 32 + 1];
    }

    __device__ u32 take(u32 bits) {
        const u32 value = peek() & ((1u << bits) - 1);
        skip(bits);
        return value;
    }
};

// A decoded symbol is `symbol << 4 | the bits in its code`.
constexpr u32 LONGEST_CODE = 15, NOT_FOUND = 0xfff0;

// Codes of up to FAST_BITS are looked up. The rest are found from the order of a canonical code.
template <u32 SYMBOLS, u32 FAST_BITS>
struct HuffmanCode {
    u16 fast[1 << FAST_BITS];
    u16 sorted[SYMBOLS];
    // For each length: one past its last code, padded to 15 bits; and one past its last place in `sorted`.
    u32 code_end[LONGEST_CODE + 1], sorted_end[LONGEST_CODE + 1];

    __device__ u32 look_up(u32 bits) const { return fast[bits & ((1 << FAST_BITS) - 1)]; }

    __device__ u32 finish(u32 looked_up, u32 bits) const {
        return looked_up == NOT_FOUND ? search<FAST_BITS + 1, LONGEST_CODE>(bits) : looked_up;
    }

    template <u32 SHORTEST, u32 LONGEST>
    __device__ u32 search(u32 bits) const {
        const u32 code = __brev(bits) >> (32 - LONGEST_CODE);
        if (code >= code_end[LONGEST]) return NOT_FOUND;
        u32 length = SHORTEST;
#pragma unroll
        for (u32 shorter = SHORTEST; shorter < LONGEST; ++shorter) length += code >= code_end[shorter];
        const u32 rank = (code - code_end[length - 1]) >> (LONGEST_CODE - length);
        return sorted[sorted_end[length - 1] + rank] << 4 | length;
    }

    // By one warp. False unless the code is complete, or is empty or a single bit where `may_be_sparse`.
    __device__ bool sort(const u8* lengths, u32 count, bool may_be_sparse) {
        constexpr u32 GROUPS = (SYMBOLS + WARP - 1) / WARP;
        const u32 lane = threadIdx.x % WARP;
        u32* const tally = sorted_end;
        if (lane <= LONGEST_CODE) tally[lane] = 0;
        __syncwarp();
        u32 places[GROUPS];
#pragma unroll
        for (u32 group = 0; group < GROUPS; ++group) {
            const u32 symbol = group * WARP + lane, length = symbol < count ? lengths[symbol] : 0;
            const u32 alike = __match_any_sync(ALL_LANES, length);
            const u32 rank = tally[length] + __popc(alike & ((1u << lane) - 1));
            places[group] = rank << 4 | length;
            __syncwarp();
            if (length && alike >> lane == 1) tally[length] = rank + 1;
            __syncwarp();
        }
        const u32 codes = lane <= LONGEST_CODE ? tally[lane] : 0;
        const u32 space = warp_inclusive_sum(codes << (LONGEST_CODE - lane % 16)), used = warp_inclusive_sum(codes);
        if (lane <= LONGEST_CODE) code_end[lane] = space, sorted_end[lane] = used;
        __syncwarp();
#pragma unroll
        for (u32 group = 0; group < GROUPS; ++group)
            if (const u32 length = places[group] & 15)
                sorted[sorted_end[length - 1] + (places[group] >> 4)] = group * WARP + lane;
        __syncwarp();
        const bool sparse = sorted_end[LONGEST_CODE] <= 1 && sorted_end[LONGEST_CODE] == sorted_end[1];
        return code_end[LONGEST_CODE] == 1 << LONGEST_CODE || (may_be_sparse && sparse);
    }

    // By the first `threads` threads, after `sort` has succeeded.
    __device__ void fill(u32 threads) {
        for (u32 bits = threadIdx.x; bits < 1 << FAST_BITS; bits += threads) fast[bits] = search<1, FAST_BITS>(bits);
    }
};

constexpr u32 END_OF_BLOCK = 256, LITERAL_SYMBOLS = 286, DISTANCE_SYMBOLS = 30;

struct BlockCodes {
    HuffmanCode<288, 11> literals;
    HuffmanCode<32, 8> distances;
    HuffmanCode<19, 7> of_lengths;
    u8 lengths[320];
    u32 literal_count, distance_count;

    // By one warp.
    __device__ void set_fixed_lengths() {
        for (u32 i = threadIdx.x; i < 320; i += WARP) lengths[i] = i < 144 ? 8 : i < 256 ? 9 : i < 280 ? 7 : i < 288 ? 8 : 5;
        if (threadIdx.x == 0) literal_count = 288, distance_count = 32;
    }

    // By one warp, whose lanes all read the same bits: under 4,600 of them.
    __device__ bool read_lengths(BitReader& reader) {
        const u32 lane = threadIdx.x;
        const u32 for_literals = reader.take(5) + 257, for_distances = reader.take(5) + 1, given = reader.take(4) + 4;
        if (for_literals > LITERAL_SYMBOLS || for_distances > DISTANCE_SYMBOLS) return false;
        if (lane == 0) literal_count = for_literals, distance_count = for_distances;
        if (lane < 19) {
            // 16, 17, 18, 0, and then outwards from 8: 8, 7, 9, 6, 10 ...
            const u32 symbol = lane < 3 ? 16 + lane : lane == 3 ? 0 : lane % 2 ? 9 - lane / 2 : 6 + lane / 2;
            lengths[symbol] = lane < given ? BitReader(reader.words, reader.position + 3 * lane).peek() & 7 : 0;
        }
        reader = BitReader(reader.words, reader.position + 3 * given);
        __syncwarp();
        if (!of_lengths.sort(lengths, 19, false)) return false;
        of_lengths.fill(WARP);
        __syncwarp();

        const u32 total = for_literals + for_distances;
        for (u32 done = 0, length = 0; done < total;) {
            const u32 found = of_lengths.look_up(reader.peek()), symbol = found >> 4;
            reader.skip(found & 15);
            if (symbol < 16) {
                length = symbol;
                if (lane == 0) lengths[done] = length;
                ++done;
                continue;
            }
            const u32 run = symbol == 16 ? 3 + reader.take(2) : symbol == 17 ? 3 + reader.take(3) : 11 + reader.take(7);
            if (done + run > total || (symbol == 16 && done == 0)) return false;
            if (symbol != 16) length = 0;
            for (u32 i = lane; i < run; i += WARP) lengths[done + i] = length;
            done += run;
        }
        __syncwarp();
        return lengths[END_OF_BLOCK] != 0;
    }

    // By the whole block, once it can see the lengths.
    __device__ bool build(u32 threads) {
        bool valid = true;
        if (threadIdx.x / WARP == 0) valid = literals.sort(lengths, literal_count, true);
        if (threadIdx.x / WARP == 1) valid = distances.sort(lengths + literal_count, distance_count, true);
        if (!__syncthreads_and(valid)) return false;
        literals.fill(threads);
        distances.fill(threads);
        return true;
    }
};
