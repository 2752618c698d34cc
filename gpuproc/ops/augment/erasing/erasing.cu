// Copies u8 images, with one box of each replaced: cpu.py, bit for bit.
#include "ops/pixels/tabled.cuh"

// step.py repeats this.
constexpr u32 NOISE_BITS = 10;

struct ErasingJob {
    Image source, target;
    u32 left, top, width, height, seed;
};

__device__ inline u32 noise(u32 seed, u32 index) {
    u32 bits = index * 0x9E3779B9u + seed;
    bits = (bits ^ bits >> 16) * 0x85EBCA6Bu;
    bits = (bits ^ bits >> 13) * 0xC2B2AE35u;
    return bits >> (32 - NOISE_BITS);
}

// `levels` has a row for each channel, from which the noise picks.
__global__ void __launch_bounds__(PIXELWISE_THREADS) erase(const Table<ErasingJob> table, const u8* levels, s32 channels) {
    const ErasingJob job = table.job();
    table.for_own_pixels(job.source.width, job.source.height, [&](s64 x, s32 y) {
        const u32 column = u32(x) - job.left, row = u32(y) - job.top;
        const bool is_erased = column < job.width && row < job.height;
        for (s32 c = 0; c < channels; ++c)
            job.target.row<u8>(y)[x * channels + c] =
                is_erased ? levels[(c << NOISE_BITS) + noise(job.seed, (row * job.width + column) * channels + c)]
                          : job.source.row<const u8>(y)[x * channels + c];
    });
}
