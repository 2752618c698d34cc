// RGB to the planes of a 4:2:0 JPEG, rounded as libjpeg does. A thread takes a square of four pixels.
// The planes may reach past the image, whose last row and column then repeat.
#include "cuda/common.cuh"

constexpr u32 THREADS = 256;

struct PlanesJob {
    Image image, luma, blue, red;
};

__global__ void __launch_bounds__(THREADS) split_planes(const __grid_constant__ Batch<PlanesJob> batch) {
    u32 tile;
    const PlanesJob& job = batch.find(tile);
    const u32 index = tile * THREADS + threadIdx.x, width = job.blue.width;
    const s32 x = index % width, y = index / width;
    if (y >= job.blue.height) return;

    // JFIF's weights, times 2^16.
    constexpr s32 HALF = 1 << 15, NEUTRAL = (128 << 16) + HALF - 1;
    s32 blue = 0, red = 0;
#pragma unroll
    for (s32 corner = 0; corner < 4; ++corner) {
        const s32 column = 2 * x + corner % 2, row = 2 * y + corner / 2;
        const u8* pixel = job.image.row<u8>(min(row, job.image.height - 1)) + 3 * min(column, job.image.width - 1);
        const s32 r = pixel[0], g = pixel[1], b = pixel[2];
        job.luma.row<u8>(row)[column] = (19595 * r + 38470 * g + 7471 * b + HALF) >> 16;
        blue += (HALF * b - 11059 * r - 21709 * g + NEUTRAL) >> 16;
        red += (HALF * r - 27439 * g - 5329 * b + NEUTRAL) >> 16;
    }
    const s32 bias = 1 + x % 2;  // Ties go down and up in turn.
    job.blue.row<u8>(y)[x] = (blue + bias) >> 2;
    job.red.row<u8>(y)[x] = (red + bias) >> 2;
}
