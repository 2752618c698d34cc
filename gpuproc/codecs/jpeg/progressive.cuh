// What the two kernels for progressive JPEG share: the script that progressive.py writes, and the coded bits.
#pragma once
#include "codecs/jpeg/decode.cuh"

// The host has checked that the scans bring each bit of each coefficient once, from the top down.
struct Scan {
    u32 start;       // A byte of the stream.
    u32 first_stop;  // Of the script's stops: one for each restart marker, and one for the end.
    u32 first_mark;
    u32 units, units_a_row, units_a_restart;  // In a scan of one component, a unit is a block.
    u32 tables[COMPONENTS];                   // Places in the file.
    u8 components;                            // A bit for each.
    u8 first, last;                           // The band, in zigzag order.
    u8 bits;                                  // As in the scan's header.

    __device__ bool refines() const { return bits >> 4; }
    __device__ u32 shift() const { return bits & 15; }
    __device__ bool interleaved() const { return components & (components - 1); }
    __device__ u32 luma_blocks(const JpegJob& job) const { return !(components & 1) ? 0 : interleaved() ? job.luma_blocks() : 1; }
    __device__ u32 blocks_a_unit(const JpegJob& job) const { return luma_blocks(job) + __popc(components >> 1); }

    __device__ const HuffmanTable& table(const JpegJob& job, u32 component) const {
        return *reinterpret_cast<const HuffmanTable*>(job.file + tables[component]);
    }
};

// The scans follow it, and then the stops: the bytes of the stream at which markers stand.
struct Script {
    u16 quantizers[COMPONENTS][BLOCK_SIZE];
    u32 count;
    u32 end;  // The end marker's place in the file.

    __device__ const Scan* scans() const { return reinterpret_cast<const Scan*>(this + 1); }
    __device__ const u32* stops() const { return reinterpret_cast<const u32*>(scans() + count); }
};

__device__ inline const Script& script_of(const JpegJob& job) { return *reinterpret_cast<const Script*>(job.quantizers); }

// Each block of each scan gets a mark. In a DC scan it is the bits that the scan adds to the coefficient. In an AC scan
// it is the bit at which the block starts, with this flag if the block lies in a run of blocks that have no codes.
constexpr u32 IN_RUN = 1u << 31;

// The file from its first scan on, less the zero that follows each FF, with the first bit at the top of each word.
struct Stream {
    const u32* words;

    __device__ u32 peek(u32 at) const { return __funnelshift_l(words[at / 32 + 1], words[at / 32], at); }
    __device__ u32 bit(u32 at) const { return words[at / 32] << at % 32 >> 31; }
};

// The first `count` bits, 0 to 31.
__device__ inline u32 leading(u32 bits, u32 count) { return __funnelshift_l(bits, 0, count); }

// The values whose first bit is zero are the negative ones.
__device__ inline s32 signed_value(u32 bits, u32 size) {
    return s32(leading(bits, size)) - (bits >> 31 ? 0 : (1 << size) - 1);
}
