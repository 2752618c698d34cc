// Copies a window that starts at any byte. Each 16-byte word of it is cut from two aligned words of the source,
// of which the second is the next lane's first, and so comes from L1. What lies outside is left to frame.cu.
#include "ops/pixels/runs.cuh"

// cuda.py repeats these.
constexpr u32 THREADS = 256, ROWS = 4;

struct CropJob {
    Image source, target;  // with widths in 16-byte words
    s64 left, top;         // `left` is in bytes
};

using Word = Vector<u32, 4>;

template <int SKIPPED>
__device__ inline Word cut(const Word& first, const Word& second, u32 bits) {
    const auto part = [&](int i) { return i < 4 ? first.at[i % 4] : second.at[i % 4]; };
    Word word;
#pragma unroll
    for (int i = 0; i < 4; ++i) word.at[i] = __funnelshift_r(part(SKIPPED + i), part(SKIPPED + i + 1), bits);
    return word;
}

__global__ void __launch_bounds__(THREADS) crop(const __grid_constant__ Batch<CropJob> batch) {
    u32 tile;
    const CropJob job = batch.find(tile);
    const Run run = find_run<THREADS, WARP>(tile, job.target.width, (job.target.height + ROWS - 1) / ROWS);
    if (s32(threadIdx.x % WARP) >= run.length) return;
    const s32 x = run.x + threadIdx.x % WARP, top = run.y * ROWS;
    const u32 shift = job.left & 15, bits = shift % 4 * 8;

    // Loads stay within the image by clamping, so that all are in flight at once.
    const s64 from = (job.left >> 4) + x, last = job.source.width - 1;
    const s64 near = min(max(from, 0ll), last), far = min(max(from + (shift != 0), 0ll), last);
    Word first[ROWS], second[ROWS];
#pragma unroll
    for (u32 i = 0; i < ROWS; ++i) {
        const Word* row = job.source.row<const Word>(min(max(job.top + top + i, 0ll), job.source.height - 1ll));
        first[i] = row[near], second[i] = row[far];
    }
#pragma unroll
    for (s32 i = 0; i < s32(ROWS); ++i) {
        const Word word = shift < 4    ? cut<0>(first[i], second[i], bits)
                          : shift < 8  ? cut<1>(first[i], second[i], bits)
                          : shift < 12 ? cut<2>(first[i], second[i], bits)
                                       : cut<3>(first[i], second[i], bits);
        if (top + i < job.target.height) job.target.row<Word>(top + i)[x] = word;
    }
}
