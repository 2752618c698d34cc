// The alphabets of a dynamic deflate block (RFC 1951, sections 3.2.5 and 3.2.7).
#pragma once
#include "cuda/common.cuh"

constexpr u32 END_OF_BLOCK = 256, LONGEST_MATCH_SYMBOL = 285, SYMBOLS = 286;

// Only distance 1 is used, but two codes of one bit make a complete code, which every reader takes.
constexpr u32 DISTANCES = 2, DISTANCE_BITS = 1, LENGTHS = SYMBOLS + DISTANCES;

constexpr u32 REPEAT = 16, FEW_ZEROS = 17, MANY_ZEROS = 18, HEADER_SYMBOLS = 19, MAX_HEADER_CODE_BITS = 7;
__device__ constexpr u8 HEADER_ORDER[HEADER_SYMBOLS] = {
    16, 17, 18, 0, 8, 7, 9, 6, 10, 5, 11, 4, 12, 3, 13, 2, 14, 1, 15};

// The final flag, the block type and the sizes of the three alphabets.
constexpr u32 BLOCK_START_BITS = 17, HEADER_LENGTH_BITS = 3;

struct Symbol {
    u32 value, extra, extra_bits;
};

__device__ inline Symbol match_symbol(u32 length) {
    if (length == 258) return {LONGEST_MATCH_SYMBOL, 0, 0};
    const u32 excess = length - 3, extra_bits = 29 - __clz(excess | 4);
    return {257 + 4 * extra_bits + (excess >> extra_bits), excess & ((1u << extra_bits) - 1), extra_bits};
}

// What follows a symbol's code: a match's extra bits and its distance.
__device__ inline u32 bits_after(u32 symbol) {
    if (symbol <= END_OF_BLOCK) return 0;
    return DISTANCE_BITS + (symbol < 265 || symbol == LONGEST_MATCH_SYMBOL ? 0 : (symbol - 261) / 4);
}

// Run-length codes the LENGTHS code lengths for the block's header. All lanes of a one-warp block call
// `visit(present, symbol)` together, in the order of the header.
template <class Visit>
__device__ inline void for_each_header_symbol(const u8* lengths, Visit visit) {
    constexpr u32 ROUNDS = LENGTHS / WARP;
    const u32 lane = threadIdx.x;
    // Lane r keeps the mask of the runs that start in round r.
    u32 kept = lane == ROUNDS;
    for (u32 round = 0, i = lane; round < ROUNDS; ++round, i += WARP) {
        const u32 starts = __ballot_sync(ALL_LANES, i == 0 || lengths[i] != lengths[i - 1]);
        if (lane == round) kept = starts;
    }
    const u32 rounds_with_starts = __ballot_sync(ALL_LANES, kept != 0);
#pragma unroll 1
    for (u32 round = 0, i = lane; round < ROUNDS; ++round, i += WARP) {
        const u32 starts = __shfl_sync(ALL_LANES, kept, round), up_to_lane = (2u << lane) - 1;
        const u32 earlier = 31 - __clz(rounds_with_starts & ((1u << round) - 1));
        const u32 later = round + __ffs(rounds_with_starts >> (round + 1));
        u32 begin = earlier * WARP + 31 - __clz(__shfl_sync(ALL_LANES, kept, earlier));
        u32 end = later * WARP + __ffs(__shfl_sync(ALL_LANES, kept, later)) - 1;
        if (starts & up_to_lane) begin = round * WARP + 31 - __clz(starts & up_to_lane);
        if (starts & ~up_to_lane) end = round * WARP + __ffs(starts & ~up_to_lane) - 1;

        // A run is cut into the longest groups that a symbol can stand for; a repeat needs a length to repeat.
        const u32 length = lengths[i];
        const u32 place = length ? (i - begin + 5) % 6 : (i - begin) % 138;
        const u32 group = length && i == begin ? 1 : min(end - i + place, length ? 6u : 138u);
        const Symbol symbol = group < 3    ? Symbol{length, 0, 0}
                              : length     ? Symbol{REPEAT, group - 3, 2}
                              : group < 11 ? Symbol{FEW_ZEROS, group - 3, 3}
                                           : Symbol{MANY_ZEROS, group - 11, 7};
        visit(group < 3 || place == 0, symbol);
    }
}
