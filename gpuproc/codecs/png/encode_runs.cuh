// Splits a strip into literals and matches at distance 1. A warp takes 512 bytes at a time, a piece of 16 to a
// lane, and works on masks with a bit for each byte.
#pragma once
#include "cuda/common.cuh"

constexpr u32 PIECE = 16, TILE = PIECE * WARP;

// Shorter runs are cheaper as literals. At most one match ends in each half of a piece, before its literals.
constexpr u32 MIN_MATCH = 8, MAX_MATCH = 258;

// A token is a literal, the length of a match plus MATCH_TOKEN, or NO_TOKEN.
constexpr u32 MATCH_TOKEN = 256 - 3, NO_TOKEN = MATCH_TOKEN + MAX_MATCH + 1, TOKENS = NO_TOKEN + 1;

struct Piece {
    u32 words[4];
    u32 literals, match_starts, match_ends;
    u32 carried;  // The bytes of an unfinished match that lie before this piece.

    // Every byte has a token, which spares its users a branch. A match that ends in one half of the piece covers
    // the first byte of that half, and takes its place.
    __device__ u32 token(u32 byte) const {
        const u32 literal = __byte_perm(words[byte / 4], 0, 0x4440 + byte % 4);
        const u32 otherwise = byte % MIN_MATCH ? NO_TOKEN : match(match_ends & 0xff << byte);
        return literals & 1 << byte ? literal : otherwise;
    }

    __device__ u32 match(u32 end_bit) const {
        const u32 starts = match_starts & (2 * end_bit - 1);
        const u32 length = 32 - __clz(end_bit) - (starts ? 31 - __clz(starts) : -carried);
        return end_bit ? MATCH_TOKEN + length : NO_TOKEN;
    }
};

// The bytes of a lane's piece that lie within the strip.
__device__ inline u32 present_bytes(u32 offset, u32 size) {
    return (1u << min(max(s32(size - offset), 0), s32(PIECE))) - 1;
}

// The bytes that equal the one before them; the top byte of `before` precedes the first.
__device__ inline u32 repeated_bytes(uint4 bytes, u32 before) {
    const u32 words[] = {before, bytes.x, bytes.y, bytes.z, bytes.w};
    u32 halves[2] = {};
#pragma unroll
    for (u32 i = 0; i < 4; ++i) {
        const u32 change = words[i + 1] ^ __funnelshift_l(words[i], words[i + 1], 8);
        const u32 zero_flags = ~(((change & 0x7f7f7f7fu) + 0x7f7f7f7fu) | change) & 0x80808080u;
        halves[i / 2] = __dp4a(zero_flags, 0x08040201u << i % 2 * 4, halves[i / 2]);
    }
    return (halves[0] + (halves[1] << 8)) >> 7;
}

// How many repeats lead up to each lane's piece. `run` is that for lane 0, and is moved on to the next tile.
__device__ inline u32 repeats_before(u32 repeats, u32& run) {
    const u32 lane = threadIdx.x, trailing = __clz(~(repeats << PIECE));
    const u32 broken_below = __ballot_sync(ALL_LANES, trailing < PIECE) & ((1u << lane) - 1);
    const u32 nearest = 31 - __clz(broken_below), its_trailing = __shfl_sync(ALL_LANES, trailing, nearest);
    const u32 before = (broken_below ? its_trailing : run) + PIECE * (lane - 1 - nearest);
    run = __shfl_sync(ALL_LANES, trailing < PIECE ? trailing : before + PIECE, WARP - 1);
    return before;
}

// `repeats` goes on into the next piece, since whether a byte is in a match depends on MARGIN bytes either side.
__device__ inline Piece find_matches(uint4 bytes, u32 present, u32 repeats, u32 before) {
    constexpr u32 MARGIN = MIN_MATCH - 1;
    const u32 carried = before % MAX_MATCH, room = MAX_MATCH - carried;
    const u32 window = repeats << MARGIN | ((1u << MARGIN) - (1u << (MARGIN - min(carried, MARGIN))));
    u32 continues = window & window << 1;
    if (room < PIECE + MARGIN && (~repeats & ((1u << room) - 1)) == 0) continues &= ~(1u << (room + MARGIN));

    // Doubling shifts find where 7 continuing bytes follow, and then spread that over all 8.
    static_assert(MIN_MATCH == 8);
    u32 long_enough = continues >> 1;
    long_enough &= long_enough >> 1, long_enough &= long_enough >> 2, long_enough &= long_enough >> 3;
    u32 matched = long_enough;
    matched |= matched >> 1, matched |= matched >> 2, matched |= matched >> 4;
    continues >>= MARGIN;
    return {{bytes.x, bytes.y, bytes.z, bytes.w}, present & ~matched, ~continues, matched & ~(continues >> 1), carried};
}

// For a block of one warp. `read(offset)` gives 16 bytes, and is called once for each piece of the strip.
// All lanes call `visit` together, with pieces that are empty past the end.
template <class Read, class Visit>
__device__ inline void for_each_piece(u32 size, Read read, Visit visit) {
    const u32 lane = threadIdx.x;
    uint4 bytes = {};
    u32 repeats = 0, present = 0, run = 0;
    // Reading is a tile ahead, because the last lane needs the repeats that follow its piece.
#pragma unroll 1
    for (u32 start = 0; start < size + TILE; start += TILE) {
        const u32 offset = start + lane * PIECE;
        const uint4 next = offset < size ? read(offset) : uint4{};
        const u32 before = __shfl_sync(ALL_LANES, lane == WARP - 1 ? bytes.w : next.w, lane - 1);
        const u32 next_present = present_bytes(offset, size);
        const u32 next_repeats = repeated_bytes(next, before) & next_present & ~u32(offset == 0);
        const u32 ahead = __shfl_sync(ALL_LANES, lane == 0 ? next_repeats : repeats, lane + 1);
        if (start) visit(find_matches(bytes, present, repeats | ahead << PIECE, repeats_before(repeats, run)));
        bytes = next, repeats = next_repeats, present = next_present;
    }
}
