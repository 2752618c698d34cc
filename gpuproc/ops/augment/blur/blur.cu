// A symmetric, separable blur of u8: loops.py, bit for bit. A tile is a stretch of one row. Its columns are summed
// into shared memory, and then blurred across, so no image lies between the two passes.
#include "ops/pixels/border.cuh"
#include "ops/pixels/tabled.cuh"

// step.py and cuda.py repeat these.
constexpr s32 WEIGHT_BITS = 22, MOST_TAPS = 255, TILE_PIXELS = 256;

struct BlurJob {
    Image source, target;
    const u32 *across, *down;  // The weights, from the centre outwards.
    s32 reach_x, reach_y;
};

__global__ void __launch_bounds__(PIXELWISE_THREADS) blur(const Table<BlurJob> table, s32 channels) {
    __shared__ u32 columns[(TILE_PIXELS + MOST_TAPS) * 4];
    const BlurJob job = table.job();
    const s32 width = job.source.width, height = job.source.height;
    const u32 per_row = (width + TILE_PIXELS - 1) / TILE_PIXELS;
    table.for_each_tile(per_row * height, [&](u32 tile) {
        const s32 left = tile % per_row * TILE_PIXELS, y = tile / per_row, pixels = min(TILE_PIXELS, width - left);
        for (s32 i = threadIdx.x; i < (pixels + 2 * job.reach_x) * channels; i += PIXELWISE_THREADS) {
            const s32 x = border_index(left - job.reach_x + i / channels, width, BORDER_REFLECT101);
            const s64 at = s64(x) * channels + i % channels;
            const auto read = [&](s32 row) { return job.source.row<const u8>(border_index(row, height, BORDER_REFLECT101))[at]; };
            u32 sum = job.down[0] * read(y);
            for (s32 tap = 1; tap <= job.reach_y; ++tap) sum += job.down[tap] * (read(y - tap) + read(y + tap));
            columns[i] = sum;
        }
        __syncthreads();
        for (s32 i = threadIdx.x; i < pixels * channels; i += PIXELWISE_THREADS) {
            const u32* centre = columns + i + job.reach_x * channels;
            u64 sum = (1ull << (2 * WEIGHT_BITS - 1)) + u64(job.across[0]) * centre[0];
            for (s32 tap = 1; tap <= job.reach_x; ++tap)
                sum += u64(job.across[tap]) * (centre[-tap * channels] + centre[tap * channels]);
            job.target.row<u8>(y)[s64(left) * channels + i] = u8(sum >> 2 * WEIGHT_BITS);
        }
        __syncthreads();
    });
}
