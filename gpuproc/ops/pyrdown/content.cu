// A level of class ids, and colours weighted by alpha before a blur and divided by it after.
#include "ops/pixels/alpha.cuh"
#include "ops/pixels/pixelwise.cuh"

template <class T>
__global__ void __launch_bounds__(PIXELWISE_THREADS)
    pyrdown_labels(const __grid_constant__ Batch<PixelwiseJob> batch, s32 channels) {
    u32 tile;
    const PixelwiseJob job = batch.find(tile);
    for_each_pixel(tile, job.target.width, job.target.height, [&](s64 x, s32 y) {
        for (s32 c = 0; c < channels; ++c)
            job.target.row<T>(y)[x * channels + c] = job.source.row<const T>(2 * y)[2 * x * channels + c];
    });
}

// The target may be the source.
template <class T>
__global__ void __launch_bounds__(PIXELWISE_THREADS)
    weigh_by_alpha(const __grid_constant__ Batch<PixelwiseJob> batch, s32 channels, s32 white, s32 undo) {
    u32 tile;
    const PixelwiseJob job = batch.find(tile);
    for_each_pixel(tile, job.target.width, job.target.height, [&](s64 x, s32 y) {
        const T* pixel = job.source.row<const T>(y) + x * channels;
        T* made = job.target.row<T>(y) + x * channels;
        const T alpha = made[channels - 1] = pixel[channels - 1];
        for (s32 c = 0; c < channels - 1; ++c)
            made[c] = undo ? over_alpha(pixel[c], alpha, white) : times_alpha(pixel[c], alpha, white);
    });
}
