// A no-data value as NaN, and back: cpu.py, bit for bit. The images' widths count values, not pixels.
#include "ops/holes/holes.cuh"
#include "ops/pixels/pixelwise.cuh"

template <class T, class Real>
__global__ void __launch_bounds__(PIXELWISE_THREADS)
    holes_to_nan(const __grid_constant__ Batch<PixelwiseJob> batch, const Holes holes) {
    u32 tile;
    const PixelwiseJob job = batch.find(tile);
    for_each_pixel(tile, job.target.width, job.target.height, [&](s64 x, s32 y) {
        const T stored = job.source.row<const T>(y)[x];
        job.target.row<Real>(y)[x] = holes.is_valid(stored) ? Real(stored) : Real(hole());
    });
}

template <class T, class Real>
__global__ void __launch_bounds__(PIXELWISE_THREADS)
    nan_to_holes(const __grid_constant__ Batch<PixelwiseJob> batch, const Holes holes) {
    u32 tile, misfits = 0;
    const PixelwiseJob job = batch.find(tile);
    for_each_pixel(tile, job.target.width, job.target.height, [&](s64 x, s32 y) {
        const f64 value = job.source.row<const Real>(y)[x];
        job.target.row<T>(y)[x] =
            value == value ? holes.settle<T>(fmin(fmax(value, holes.least), holes.greatest), misfits) : T(holes.marker);
    });
}
