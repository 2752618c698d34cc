// Copies many runs of rows in one launch: outputs into one buffer for their download, and images into memory that
// their caller keeps. Any alignment will do.
#include "cuda/common.cuh"

constexpr u32 THREADS = 256;
constexpr u32 WORDS_A_THREAD = 4;

struct CopyJob {
    const u8* source;
    s64 source_pitch;
    u8* target;
    s64 target_pitch, row_bytes, rows;
};

__global__ void __launch_bounds__(THREADS) copy_rows(const __grid_constant__ Batch<CopyJob> batch) {
    u32 tile;
    const CopyJob& job = batch.find(tile);
    const s64 words_a_row = (job.row_bytes + 15) / 16;
#pragma unroll
    for (u32 turn = 0; turn < WORDS_A_THREAD; ++turn) {
        const s64 index = (s64(tile) * WORDS_A_THREAD + turn) * THREADS + threadIdx.x;
        const s64 y = index / words_a_row, x = index % words_a_row * 16;
        if (y >= job.rows) return;
        const u8* from = job.source + y * job.source_pitch + x;
        u8* to = job.target + y * job.target_pitch + x;
        const s64 size = job.row_bytes - x;
        if (size >= 16 && (u64(from) | u64(to)) % 16 == 0) *reinterpret_cast<uint4*>(to) = *reinterpret_cast<const uint4*>(from);
        else for (u32 i = 0; i < 16 && i < size; ++i) to[i] = from[i];
    }
}
