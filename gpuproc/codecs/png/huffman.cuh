// Optimal prefix codes of limited length, built by a block of one warp. All arrays are in shared memory.
#pragma once
#include "cuda/common.cuh"

namespace huffman {

constexpr u32 MAX_SYMBOLS = 288, MAX_BITS = 13;

// A leaf is its count above its symbol, so that leaves sort by count and never tie.
constexpr u32 SYMBOL_BITS = 9, SYMBOL_MASK = (1 << SYMBOL_BITS) - 1, NO_LEAF = ~0u;

struct Workspace {
    u32 leaves[1 << SYMBOL_BITS];
    u32 packages[2][MAX_SYMBOLS];
    u32 leaf_flags[MAX_BITS][WARP];
};

// Sorts the symbols that occur, rarest first and followed by NO_LEAF, and gives their number.
__device__ inline u32 sort_leaves(const u32* counts, u32 symbols, u32* leaves) {
    const u32 lane = threadIdx.x;
    u32 used = 0;
    for (u32 symbol = lane; symbol < symbols + lane; symbol += WARP) {
        const u32 count = symbol < symbols ? counts[symbol] : 0;
        const u32 present = __ballot_sync(ALL_LANES, count != 0);
        if (count) leaves[used + __popc(present & ((1u << lane) - 1))] = count << SYMBOL_BITS | symbol;
        used += __popc(present);
    }
    const u32 padded = 1u << (32 - __clz(used - 1));
    for (u32 i = used + lane; i < max(padded, used + 1); i += WARP) leaves[i] = NO_LEAF;
    __syncwarp();
    // A bitonic network.
    for (u32 span = 2; span <= padded; span *= 2) {
        for (u32 gap = span / 2; gap; gap /= 2) {
#pragma unroll 1
            for (u32 pair = lane; pair < padded / 2; pair += WARP) {
                const u32 low = 2 * pair - (pair & (gap - 1)), a = leaves[low], b = leaves[low + gap];
                if ((a > b) == !(low & span)) leaves[low] = b, leaves[low + gap] = a;
            }
            __syncwarp();
        }
    }
    return used;
}

// One level of package-merge: merges the leaves with the packages, and pairs the result up into `paired`.
// Each lane does `share` items, and gives a bit for each that is a leaf. Packages are weights with the symbol's
// bits all set, so they compare directly with leaves and lose ties.
__device__ inline u32 merge_level(
    const u32* leaves, u32 leaf_count, const u32* packages, u32 package_count, u32 share, u32* paired) {
    const u32 items = (leaf_count + package_count) & ~1u;
    const u32 begin = min(threadIdx.x * share, items), end = min(begin + share, items);
    u32 leaf = begin - min(begin, package_count);
    for (u32 high = min(begin, leaf_count); leaf < high;) {
        const u32 middle = (leaf + high) / 2;
        if (leaves[middle] < packages[begin - middle - 1]) leaf = middle + 1;
        else high = middle;
    }
    u32 flags = 0;
#pragma unroll 1
    for (u32 item = begin; item < end; item += 2) {
        u32 weight = 0;
#pragma unroll
        for (u32 i = item; i < item + 2; ++i) {
            const u32 a = leaves[leaf], b = packages[i - leaf];
            weight += min(a, b) & ~SYMBOL_MASK;
            flags |= u32(a < b) << (i - begin);
            leaf += a < b;
        }
        paired[item / 2] = weight | SYMBOL_MASK;
    }
    if (threadIdx.x == 0) paired[items / 2] = NO_LEAF;
    __syncwarp();
    return flags;
}

// At least two symbols must occur, and the counts must sum to less than 2^19.
__device__ inline void choose_lengths(const u32* counts, u32 symbols, u32 max_bits, u8* lengths, Workspace& space) {
    const u32 lane = threadIdx.x;
    for (u32 symbol = lane; symbol < symbols; symbol += WARP) lengths[symbol] = 0;
    if (lane == 0) space.packages[0][0] = NO_LEAF;
    const u32 used = sort_leaves(counts, symbols, space.leaves), share = (used + WARP - 1) / WARP * 2;
    for (u32 level = 0, packages = 0; level < max_bits; ++level, packages = (used + packages) / 2) {
        space.leaf_flags[level][lane] =
            merge_level(space.leaves, used, space.packages[level % 2], packages, share, space.packages[1 - level % 2]);
    }
    // A symbol's length is the number of levels at which it is among the items taken.
    for (u32 level = max_bits, taken = 2 * used - 2; level-- && taken;) {
        const u32 own = min(taken - min(taken, lane * share), share);
        const u32 leaves = warp_sum(__popc(space.leaf_flags[level][lane] & ((1u << own) - 1)));
#pragma unroll 1
        for (u32 rank = lane; rank < leaves; rank += WARP) ++lengths[space.leaves[rank] & SYMBOL_MASK];
        taken = 2 * (taken - leaves);
    }
    __syncwarp();
}

// Up to 24 bits in the order they are written, above a byte that says how many.
struct Code {
    u32 packed;

    __device__ static Code of(u32 bits, u32 length) { return {bits << 8 | length}; }
    __device__ u32 bits() const { return packed >> 8; }
    __device__ u32 length() const { return packed & 255; }
    __device__ Code followed_by(u32 more, u32 count) const { return of(bits() | more << length(), length() + count); }
};

// The canonical code of RFC 1951, section 3.2.2.
__device__ inline void assign_codes(const u8* lengths, u32 symbols, Code* codes) {
    __shared__ u32 next[WARP];
    const u32 lane = threadIdx.x;
    next[lane] = 0;
    __syncwarp();
    for (u32 symbol = lane; symbol < symbols; symbol += WARP) atomicAdd(&next[lengths[symbol]], 1u);
    __syncwarp();
    // Codes are kept aligned to the top of a word, where shorter ones simply come first.
    const u32 space = lane ? next[lane] << (32 - lane) : 0;
    next[lane] = warp_inclusive_sum(space) - space;
    __syncwarp();
    for (u32 symbol = lane; symbol < symbols + lane; symbol += WARP) {
        const u32 length = symbol < symbols ? lengths[symbol] : 0, step = length ? 1u << (32 - length) : 0;
        const u32 alike = __match_any_sync(ALL_LANES, length);
        const u32 code = next[length] + __popc(alike & ((1u << lane) - 1)) * step;
        __syncwarp();
        if (alike >> lane == 1) next[length] = code + step;
        if (symbol < symbols) codes[symbol] = Code::of(__brev(code), length);
        __syncwarp();
    }
}

}  // namespace huffman
