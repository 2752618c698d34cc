// Deflate's bit order and Huffman codes (RFC 1951), in shared memory.
#pragma once
#include "cuda/common.cuh"

// The 64 bits from a position on. Three words must be there to read.
struct Bits {
    u32 low, high;

    __device__ Bits(const u32* words, u32 position) {
        const u32* at = words + position / 32;
        low = __funnelshift_r(at[0], at[1], position), high = __funnelshift_r(at[1], at[2], position);
    }

    // Only the five low bits of `count` are used.
    __device__ void drop(u32 count) { low = __funnelshift_r(low, high, count), high >>= count % 32; }

    __device__ u32 take(u32 count) {
        const u32 value = low & ((1u << count) - 1);
        drop(count);
        return value;
    }
};

// A decoded symbol. A plain one stands for itself; a special one is counted from the first special one.
// The five low bits are a plain symbol's length and else zero, so a run of plain symbols can be decoded
// with no branch: dropping those bits does not advance past any other symbol.
struct Entry {
    u32 packed;  // 0 if no code was found.

    __device__ static Entry plain(u32 value, u32 length) { return {value << 8 | length}; }
    __device__ static Entry special(u32 index, u32 length) { return {index << 9 | length << 5}; }
    __device__ u32 plain_length() const { return packed % 32; }
    __device__ u32 value() const { return packed >> 8; }
    __device__ u32 special_length() const { return packed >> 5 & 15; }
    __device__ u32 index() const { return packed >> 9; }
};

constexpr u32 LONGEST_CODE = 15;

// Codes of up to FAST_BITS are looked up. The rest are found from the order of a canonical code.
template <u32 SYMBOLS, u32 PLAIN_SYMBOLS, u32 FAST_BITS>
struct HuffmanCode {
    // How far into `Bits` a look-up may start.
    static constexpr u32 REACH = 64 - FAST_BITS;

    u16 fast[1 << FAST_BITS];
    u16 sorted[SYMBOLS];  // Entries, in the order of their codes.
    // For each length: one past its last code, padded to 15 bits; and one past its last place in `sorted`.
    u32 code_end[LONGEST_CODE + 1], sorted_end[LONGEST_CODE + 1];

    __device__ Entry look_up(const Bits& bits) const { return {fast[bits.low & ((1 << FAST_BITS) - 1)]}; }

    __device__ Entry decode(const Bits& bits) const {
        const Entry entry = look_up(bits);
        return entry.packed ? entry : search<FAST_BITS + 1, LONGEST_CODE>(bits.low);
    }

    template <u32 SHORTEST, u32 LONGEST>
    __device__ Entry search(u32 bits) const {
        const u32 code = __brev(bits) >> (32 - LONGEST_CODE);
        u32 shorter = SHORTEST - 1;
#pragma unroll
        for (u32 length = SHORTEST; length <= LONGEST; ++length) shorter += code >= code_end[length];
        if (shorter == LONGEST) return {0};
        return {sorted[sorted_end[shorter] + ((code - code_end[shorter]) >> (LONGEST_CODE - 1 - shorter))]};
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
        for (u32 group = 0; group < GROUPS; ++group) {
            const u32 symbol = group * WARP + lane, length = places[group] & 15;
            const s32 index = symbol - PLAIN_SYMBOLS;
            const Entry entry = index < 0 ? Entry::plain(symbol, length) : Entry::special(index, length);
            if (length) sorted[sorted_end[length - 1] + (places[group] >> 4)] = entry.packed;
        }
        __syncwarp();
        const bool sparse = sorted_end[LONGEST_CODE] <= 1 && sorted_end[LONGEST_CODE] == sorted_end[1];
        return code_end[LONGEST_CODE] == 1 << LONGEST_CODE || (may_be_sparse && sparse);
    }

    // By the first `threads` threads, after `sort` has succeeded.
    __device__ void fill(u32 threads) {
        for (u32 bits = threadIdx.x; bits < 1 << FAST_BITS; bits += threads)
            fast[bits] = search<1, FAST_BITS>(bits).packed;
    }
};

constexpr u32 END_OF_BLOCK = 256, LITERAL_SYMBOLS = 286, DISTANCE_SYMBOLS = 30;

struct BlockCodes {
    HuffmanCode<288, 256, 11> literals;
    HuffmanCode<32, 0, 9> distances;
    HuffmanCode<19, 16, 7> of_lengths;
    u8 lengths[320];
    u32 literal_count, distance_count;

    // By one warp.
    __device__ void set_fixed_lengths() {
        for (u32 i = threadIdx.x; i < 320; i += WARP) lengths[i] = i < 144 ? 8 : i < 256 ? 9 : i < 280 ? 7 : i < 288 ? 8 : 5;
        if (threadIdx.x == 0) literal_count = 288, distance_count = 32;
    }

    // By one warp, whose lanes all read the same bits: under 4,600 of them.
    __device__ bool read_lengths(const u32* words, u32& position) {
        const u32 lane = threadIdx.x;
        Bits counts(words, position);
        const u32 for_literals = counts.take(5) + 257, for_distances = counts.take(5) + 1, given = counts.take(4) + 4;
        if (for_literals > LITERAL_SYMBOLS || for_distances > DISTANCE_SYMBOLS) return false;
        if (lane == 0) literal_count = for_literals, distance_count = for_distances;
        if (lane < 19) {
            // 16, 17, 18, 0, and then outwards from 8: 8, 7, 9, 6, 10 ...
            const u32 symbol = lane < 3 ? 16 + lane : lane == 3 ? 0 : lane % 2 ? 9 - lane / 2 : 6 + lane / 2;
            lengths[symbol] = lane < given ? Bits(words, position + 14 + 3 * lane).take(3) : 0;
        }
        position += 14 + 3 * given;
        __syncwarp();
        if (!of_lengths.sort(lengths, 19, false)) return false;
        of_lengths.fill(WARP);
        __syncwarp();

        const u32 total = for_literals + for_distances;
        for (u32 done = 0, length = 0; done < total;) {
            Bits bits(words, position);
            Entry entry = of_lengths.look_up(bits);
#pragma unroll
            for (u32 i = 0; i < 7; ++i) {
                if (entry.plain_length() && done < total) {
                    length = entry.value();
                    if (lane == 0) lengths[done] = length;
                    ++done, position += entry.plain_length();
                }
                bits.drop(entry.packed);
                entry = of_lengths.look_up(bits);
            }
            if (entry.plain_length() || done == total) continue;
            // The three special symbols repeat the last length, or give a few zeros, or many.
            const u32 kind = entry.index(), extra_bits = kind == 2 ? 7 : 2 + kind;
            bits.drop(entry.special_length());
            const u32 run = bits.take(extra_bits) + (kind == 2 ? 11 : 3);
            if (done + run > total || (kind == 0 && done == 0)) return false;
            if (kind) length = 0;
            for (u32 i = lane; i < run; i += WARP) lengths[done + i] = length;
            done += run, position += entry.special_length() + extra_bits;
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
