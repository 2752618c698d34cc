// Checks every chunk of a PNG file and joins the IDAT chunks into one zlib stream.
// All the warps of a block walk the chunks, and take turns at the work: a CRC that copies as it goes.
#include "codecs/png/crc.cuh"
#include "codecs/png/decode.cuh"

constexpr u32 THREADS = 256;
constexpr u32 SIGNATURE_BYTES = 8, FRAME_BYTES = 12;
constexpr u32 IDAT = 0x49444154, IEND = 0x49454e44, TRNS = 0x74524e53, EXIF = 0x65584966;

__device__ inline u32 big_endian(const u8* at) { return u32(at[0]) << 24 | at[1] << 16 | at[2] << 8 | at[3]; }

// Whether a chunk after the pixels agrees with the chunks before them.
__device__ inline bool may_come_late(u32 kind) {
    for (u32 shift = 0; shift < 32; shift += 8)
        if ((kind >> shift & 0xff | 0x20) - 'a' >= 26) return false;
    const bool ancillary = kind & 0x20000000;
    return ancillary && kind != TRNS && kind != EXIF;
}

// The stream's size, or 0 if this warp found a fault.
__device__ inline u32 gather(const PngJob& job) {
    // The walk is serial, so a file of tiny chunks is faster on the host.
    const u32 most_chunks = 4096 + job.file_size / 256;
    enum { BEFORE, WITHIN, AFTER } pixels = BEFORE;
    u32 at = SIGNATURE_BYTES, gathered = 0;
    for (u32 chunk = 0; chunk < most_chunks && at + FRAME_BYTES <= job.file_size; ++chunk) {
        const u8* start = job.file + at;
        const u32 length = big_endian(start), kind = big_endian(start + 4);
        if (length > job.file_size - at - FRAME_BYTES) return 0;
        if (kind == IDAT && pixels == BEFORE) pixels = WITHIN;
        if (kind != IDAT && pixels == WITHIN) pixels = AFTER;
        if (pixels == AFTER && kind != IEND && !may_come_late(kind)) return 0;
        if (chunk % (THREADS / WARP) == threadIdx.x / WARP) {
            const u32 sum = kind == IDAT ? warp_crc32(crc::OF_IDAT_TAG, start + 8, length, job.stream + gathered)
                                         : warp_crc32(0, start + 4, length + 4);
            if (sum != big_endian(start + 8 + length)) return 0;
        }
        if (kind == IEND) return gathered;
        if (kind == IDAT) gathered += length;
        at += length + FRAME_BYTES;
    }
    return 0;
}

__global__ void __launch_bounds__(THREADS) gather_idat(PngJob* jobs) {
    const PngJob job = jobs[blockIdx.x];
    const u32 size = gather(job);
    const bool faulty = __syncthreads_or(size == 0);
    if (threadIdx.x == 0) jobs[blockIdx.x].stream_size = size, jobs[blockIdx.x].rejected = faulty;
}
