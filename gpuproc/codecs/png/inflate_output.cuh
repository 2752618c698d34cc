// Turns literals and matches, written in any order, into bytes.
//
// Each byte of output has a cell in a ring: a literal, a distance back to its source, or EMPTY for "as the cell
// before". So a match costs its decoder one store, or three at most. A full chunk of cells is resolved by the
// whole block: a cell whose source is in the chunk takes that cell's literal, or adds its distance, which halves
// every chain. What then still points before the chunk is fetched from the bytes already written.
#pragma once
#include "cuda/common.cuh"

// OVERHANG is the most bytes that a decoder writes between two looks at `limit`.
template <u32 THREADS, u32 RING, u32 OVERHANG>
struct InflateOutput {
    static constexpr u32 PER_THREAD = 8, PER_WARP = PER_THREAD * WARP, CHUNK = PER_THREAD * THREADS;
    static constexpr u32 LAST_LITERAL = 255, EMPTY = 0xffff, ADLER_MODULUS = 65521;

    u16* cells;
    u8* bytes;
    u32 size, flushed = 0;
    // This thread's share of the two sums of Adler-32.
    u64 plain_sum = 0, weighted_sum = 0;

    __device__ InflateOutput(u16* cells, u8* bytes, u32 size) : cells(cells), bytes(bytes), size(size) {
        for (u32 i = threadIdx.x; i < RING; i += THREADS) cells[i] = EMPTY;
    }

    __device__ u32 limit() const { return flushed + RING - OVERHANG; }

    __device__ void literal(u32 at, u32 value) { cells[at % RING] = value; }

    // The distance is repeated wherever a warp's cells begin, so that no warp asks another what EMPTY means.
    __device__ void match(u32 at, u32 length, u32 distance) {
        for (const u32 end = at + length; at < end; at = (at | (PER_WARP - 1)) + 1)
            cells[at % RING] = LAST_LITERAL + distance;
    }

    // By the whole block, once it can see every cell before `complete`.
    __device__ void flush(u32 complete) {
        for (; flushed + CHUNK <= complete; flushed += CHUNK) resolve_chunk();
    }

    // By the whole block, after the last symbol. Gives the Adler-32 of the output.
    __device__ u32 finish() {
        for (u32 at = size + threadIdx.x; at < flushed + CHUNK; at += THREADS) literal(at, 0);
        __syncthreads();
        resolve_chunk();
        u32 low, high;
        block_exclusive_sum<THREADS>(u32(plain_sum % ADLER_MODULUS), low);
        block_exclusive_sum<THREADS>(u32(weighted_sum % ADLER_MODULUS), high);
        return (high + size) % ADLER_MODULUS << 16 | (low + 1) % ADLER_MODULUS;
    }

  private:
    __device__ void resolve_chunk() {
        u16* const chunk = cells + flushed % RING;
        const u32 first = threadIdx.x * PER_THREAD;
        uint4& stored = *reinterpret_cast<uint4*>(chunk + first);
        u32 own[PER_THREAD];
        unpack_filled(stored, own);

        // Where a cell's source is in the chunk. It is past the cell for a literal, and wraps for a far source.
        const auto source_of = [&](u32 i) { return first + i + LAST_LITERAL - own[i]; };
        for (;;) {
            bool near = false;
#pragma unroll
            for (u32 i = 0; i < PER_THREAD; ++i) near |= source_of(i) < first + i;
            stored = make_uint4(own[0] | own[1] << 16, own[2] | own[3] << 16, own[4] | own[5] << 16, own[6] | own[7] << 16);
            if (!__syncthreads_or(near)) break;
            if (near) {
                // Loading for all eight, needed or not, spares eight branches.
                u32 sources[PER_THREAD];
#pragma unroll
                for (u32 i = 0; i < PER_THREAD; ++i) sources[i] = chunk[min(source_of(i), first + i)];
#pragma unroll
                for (u32 i = 0; i < PER_THREAD; ++i) {
                    const bool further = sources[i] > LAST_LITERAL && source_of(i) < first + i;
                    own[i] = sources[i] + (further ? own[i] - LAST_LITERAL : 0);
                }
            }
            __syncthreads();
        }
        stored = make_uint4(~0u, ~0u, ~0u, ~0u);

        const u32 at = flushed + first;
#pragma unroll
        for (u32 i = 0; i < PER_THREAD; ++i)
            if (own[i] > LAST_LITERAL) own[i] = bytes[flushed + source_of(i)];
        const u32 low = own[0] | own[1] << 8 | own[2] << 16 | own[3] << 24;
        const u32 high = own[4] | own[5] << 8 | own[6] << 16 | own[7] << 24;
        *reinterpret_cast<uint2*>(bytes + at) = make_uint2(low, high);

        const u32 sum = __dp4a(low, 0x01010101u, __dp4a(high, 0x01010101u, 0u));
        plain_sum += sum;
        weighted_sum += u64(size - at) * sum - __dp4a(low, 0x03020100u, __dp4a(high, 0x07060504u, 0u));
    }

    __device__ static void unpack_filled(uint4 packed, u32 (&own)[PER_THREAD]) {
        const u32 pairs[] = {packed.x, packed.y, packed.z, packed.w};
        u32 last = EMPTY;
#pragma unroll
        for (u32 i = 0; i < PER_THREAD; ++i) {
            const u32 cell = pairs[i / 2] >> i % 2 * 16 & 0xffff;
            own[i] = last = cell == EMPTY ? last : cell;
        }
        const u32 givers = __ballot_sync(ALL_LANES, last != EMPTY) & ((1u << threadIdx.x % WARP) - 1);
        const u32 carried = __shfl_sync(ALL_LANES, last, 31 - __clz(givers));
#pragma unroll
        for (u32 i = 0; i < PER_THREAD; ++i)
            if (own[i] == EMPTY) own[i] = carried;
    }
};
