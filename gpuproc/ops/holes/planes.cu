// Converts disparity maps of three channels to planes of one value for each pixel, and Sintel's planes back.
#include "ops/pixels/pixelwise.cuh"
#include "stereo/disparity.cuh"

struct PlaneJob {
    Image source, target;
    u32* unequal;  // set where three channels should agree and do not
};

template <class T, class Stored>
__global__ void __launch_bounds__(PIXELWISE_THREADS)
    disparity_plane(const __grid_constant__ Batch<PlaneJob> batch, const Codec codec) {
    u32 tile;
    const PlaneJob job = batch.find(tile);
    bool unequal = false;
    for_each_pixel(tile, job.target.width, job.target.height, [&](s64 x, s32 y) {
        job.target.row<Stored>(y)[x] = Stored(codec.load(job.source.row<const T>(y), x, 3, unequal));
    });
    if (unequal) atomicOr(job.unequal, 1u);
}

__global__ void __launch_bounds__(PIXELWISE_THREADS) sintel_pixels(const __grid_constant__ Batch<PixelwiseJob> batch) {
    u32 tile;
    const PixelwiseJob job = batch.find(tile);
    for_each_pixel(tile, job.target.width, job.target.height, [&](s64 x, s32 y) {
        const u32 stored = job.source.row<const u32>(y)[x];
        for (s32 c = 0; c < 3; ++c) job.target.row<u8>(y)[3 * x + c] = u8(stored >> (16 - 8 * c));
    });
}
