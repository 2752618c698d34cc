// What the kernels of the JPEG decoder share.
#pragma once
#include "cuda/common.cuh"

constexpr u32 COMPONENTS = 3, LONGEST_CODE = 16, BLOCK_SIZE = 64;

// As in a DHT segment. The codes have been checked to fit their lengths.
struct HuffmanTable {
    u8 counts[LONGEST_CODE], symbols[256];
};

// `symbol << 8 | length` for the code at the top of 16 bits, or 0.
__device__ inline u32 search(const HuffmanTable& table, u32 bits, u32 longest) {
    for (u32 length = 1, first = 0, passed = 0; length <= longest; ++length) {
        const u32 rank = (bits >> (LONGEST_CODE - length)) - first, count = table.counts[length - 1];
        if (rank < count) return table.symbols[passed + rank] << 8 | length;
        passed += count, first = (first + count) * 2;
    }
    return 0;
}

// A unit is `across` x `down` blocks of luma and then, in a colour picture, one block of each chroma.
struct JpegJob {
    const u8* file;     // Under 2^28 bytes, with room for 8 more.
    s16* coefficients;  // Each block's in zigzag order.
    u16* quantizers;    // A block for each component. They are the start of a progressive file's Script.
    u8* stream;         // These two are for a progressive file: see progressive.cuh.
    u32* marks;
    Image planes[COMPONENTS], image;
    u32 file_size, start, components, across, down, units_a_row, units;
    // So many units keep their coefficients in `image`, which is not written until they are transformed.
    u32 units_in_image;
    // All else is about a window of the scan's picture, which starts at this unit. Most are the whole picture.
    u32 scan_units_a_row, scan_units, left, top;
    u32 units_a_restart;  // Set by decode_scans; 0 if there are no restart markers.
    u32 whole;            // Set by decode_scans or walk_scans.
    u32 out_of_range;     // Set by transform_blocks.

    __device__ u32 luma_blocks() const { return across * down; }
    __device__ u32 blocks_a_unit() const { return luma_blocks() + components - 1; }

    __device__ s16* unit_at(u32 unit) const {
        const u32 values = blocks_a_unit() * BLOCK_SIZE;
        if (unit < units_in_image) return image.row<s16>(0) + u64(unit) * values;
        return coefficients + u64(unit - units_in_image) * values;
    }

    // The coefficients of this unit of the scan, or null if it is outside the window.
    __device__ s16* coefficients_of(u32 scan_unit) const {
        const u32 x = scan_unit % scan_units_a_row - left, y = scan_unit / scan_units_a_row;
        const u32 unit = (y - top) * units_a_row + x;
        if (x >= units_a_row || y < top || unit >= units) return nullptr;
        return unit_at(unit);
    }
};
