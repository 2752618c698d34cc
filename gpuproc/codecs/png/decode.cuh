// What the three kernels of the PNG decoder share. Each gives one block to each file.
#pragma once
#include "cuda/common.cuh"

// A file and its pixels are each under 2^28 bytes, so a position in bits fits 32.
struct PngJob {
    const u8* file;
    u8* stream;    // The IDAT chunks' contents, joined. It may share its memory with `image`.
    u8* filtered;  // The inflated rows, with room for 4 KiB more.
    Image image;
    u32 file_size, row_bytes, pixel_bytes, sample_bytes;
    u32 stream_size;  // Set by gather_idat.
    u32 rejected;     // Set by any of the three. The host's decoder then reports the cause.
};
