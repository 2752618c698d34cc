// Copies each pixel from `first_row` rows further down. It copies bytes, so it works for any type.
#include "ops/pixels/pixelwise.cuh"

__global__ void __launch_bounds__(PIXELWISE_THREADS)
    trim(const __grid_constant__ Batch<PixelwiseJob> batch, s32 first_row, s32 pixel_bytes) {
    u32 tile;  // `find` gives this block's image, and sets `tile` to its part of that image.
    const PixelwiseJob job = batch.find(tile);
    for_each_pixel(tile, job.target.width, job.target.height, [&](s64 x, s32 y) {
        for (s64 i = x * pixel_bytes; i < (x + 1) * pixel_bytes; ++i)
            job.target.row<u8>(y)[i] = job.source.row<const u8>(y + first_row)[i];
    });
}
