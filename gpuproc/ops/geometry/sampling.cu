// Each pixel is the source's nearest, of any type: sampling.py, bit for bit.
#include "ops/pixels/pixelwise.cuh"

struct Line {
    f64 a, b, low, high;

    // -1 in the border. The product is rounded before the sum, as NumPy's is.
    __device__ s32 pick(s32 pixel, s32 length) const {
        const f64 place = __dmul_rn(a, f64(pixel)) + b;
        return place < low || place >= high ? -1 : s32(fmin(fmax(place, 0.0), f64(length - 1)));
    }
};

struct SampleJob {
    Image source, target;
    Line x, y;
};

__global__ void __launch_bounds__(PIXELWISE_THREADS)
    sample(const __grid_constant__ Batch<SampleJob> batch, s32 pixel_bytes) {
    u32 tile;
    const SampleJob job = batch.find(tile);
    for_each_pixel(tile, job.target.width, job.target.height, [&](s64 x, s32 y) {
        const s64 column = job.x.pick(s32(x), job.source.width);
        const s32 row = job.y.pick(y, job.source.height);
        u8* made = job.target.row<u8>(y) + x * pixel_bytes;
        for (s32 i = 0; i < pixel_bytes; ++i)
            made[i] = column < 0 || row < 0 ? 0 : job.source.row<const u8>(row)[column * pixel_bytes + i];
    });
}
