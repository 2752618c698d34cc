// Makes each pixel from its place in the source: affine_loops.py, bit for bit.
#include "ops/geometry/sampler.cuh"
#include "ops/pixels/tabled.cuh"

struct AffineJob {
    Image source, target;
    f64 matrix[6];
    s32 flips_x, flips_y;
};

template <class T>
__global__ void __launch_bounds__(PIXELWISE_THREADS)
    affine(const Table<AffineJob> table, const __grid_constant__ Sampling how) {
    const AffineJob job = table.job();
    const Image &source = job.source, &target = job.target;
    table.for_own_pixels(target.width, target.height, [&](s64 x, s32 y) {
        const Place place(job.matrix, job.flips_x ? target.width - 1 - x : x, job.flips_y ? target.height - 1 - y : y);
        sample<T, true>(source, place, how, target.row<T>(y) + x * how.channels);
    });
}
