// Writes one pixel value all around a rectangle.
#include "ops/pixels/pixelwise.cuh"

struct FrameJob {
    Image image;
    s32 left, right, top, bottom;
};

struct Pixel {
    u8 bytes[32];
};

__global__ void __launch_bounds__(PIXELWISE_THREADS)
    frame(const __grid_constant__ Batch<FrameJob> batch, const __grid_constant__ Pixel fill, s32 pixel_bytes) {
    u32 tile;
    const FrameJob job = batch.find(tile);
    for_each_pixel(tile, job.image.width, job.image.height, [&](s64 x, s32 y) {
        if (job.left <= x && x < job.right && job.top <= y && y < job.bottom) return;
        for (s32 i = 0; i < pixel_bytes; ++i) job.image.row<u8>(y)[x * pixel_bytes + i] = fill.bytes[i];
    });
}
