// For each query, the most similar picture of each bin, by the dot product of their descriptors.
//
// A thread keeps its query in registers, and the block walks through one bin in shared memory. A mirror changes only
// the signs of a descriptor's parts, so two dot products give the best of all eight orientations.
#include "ops/audit/duplicates/features.cuh"
#include "ops/pixels/vector.cuh"

constexpr int THREADS = 256, QUADS = WORDS / 4;  // cuda.py repeats THREADS.

using Quad = Vector<s32, 4>;

__device__ inline s32 best_mirror(const s32 (&query)[WORDS], const s32 (&other)[WORDS]) {
    s32 parts[4] = {};
#pragma unroll
    for (int word = 0; word < WORDS; ++word) parts[word / PART_WORDS] = __dp4a(query[word], other[word], parts[word / PART_WORDS]);
    return parts[0] + max(abs(parts[1] + parts[2]) + parts[3], abs(parts[1] - parts[2]) - parts[3]);
}

__device__ inline void load(s32 (&words)[WORDS], const Quad* quads) {
#pragma unroll
    for (int at = 0; at < QUADS; ++at) {
        const Quad quad = quads[at];
#pragma unroll
        for (int i = 0; i < 4; ++i) words[4 * at + i] = quad.at[i];
    }
}

// `base` is the part of the searched pictures from position `first` on, which is a multiple of BINS. A query takes
// only the positions below its limit. `best` has the bins of each query, and is carried from part to part.
__global__ void __launch_bounds__(THREADS)
    duplicates_search(Pictures queries, const s32* limits, Pictures base, s32 first, s32 least, Candidate* best) {
    __shared__ Quad tile[THREADS][QUADS];
    const s32 blocks = gridDim.x / BINS, bin = blockIdx.x / blocks, start = blockIdx.x % blocks * THREADS;
    const s32 query = min(start + s32(threadIdx.x), queries.count - 1), limit = limits[query];
    const s32 end = min(limits[min(start + THREADS, queries.count) - 1] - first, base.count);
    s32 upright[WORDS], turned[WORDS], other[WORDS];
    load(upright, reinterpret_cast<const Quad*>(queries[query].descriptors[0]));
    load(turned, reinterpret_cast<const Quad*>(queries[query].descriptors[1]));
    Candidate found = first ? best[query * BINS + bin] : Candidate{least, NO_MATCH};
    for (s32 done = bin; done < end; done += THREADS * BINS) {
        const s32 count = min((end - done + BINS - 1) / BINS, THREADS);
        __syncthreads();
        for (s32 at = threadIdx.x; at < count * QUADS; at += THREADS)
            tile[at / QUADS][at % QUADS] = reinterpret_cast<const Quad*>(base[done + at / QUADS * BINS].descriptors[0])[at % QUADS];
        __syncthreads();
#pragma unroll 2
        for (s32 at = 0, position = first + done; at < count; ++at, position += BINS) {
            load(other, tile[at]);
            const s32 similarity = max(best_mirror(upright, other), best_mirror(turned, other));
            if (similarity > found.similarity && position < limit) found = {similarity, position};
        }
    }
    if (start + s32(threadIdx.x) < queries.count) best[query * BINS + bin] = found;
}
