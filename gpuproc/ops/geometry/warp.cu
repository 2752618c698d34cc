// Each pixel is the source's nearest, of any type: warp.py, bit for bit.
#include "ops/holes/holes.cuh"
#include "ops/pixels/pixelwise.cuh"

struct Line {
    f64 by_x, by_y, start, low, high;

    // -1 in the border. The products are rounded before the sum, as NumPy's are.
    __device__ s32 nearest(s32 x, s32 y, s32 length) const {
        const f64 place = __dmul_rn(by_x, f64(x)) + __dmul_rn(by_y, f64(y)) + start;
        return place < low || place >= high ? -1 : s32(fmin(fmax(place, 0.0), f64(length - 1)));
    }
};

struct WarpJob {
    Image source, target;
    Line x, y;
};

struct Pixel {
    u8 bytes[32];
};

__global__ void __launch_bounds__(PIXELWISE_THREADS)
    warp_nearest(const __grid_constant__ Batch<WarpJob> batch, const __grid_constant__ Pixel fill, s32 pixel_bytes) {
    u32 tile;
    const WarpJob job = batch.find(tile);
    for_each_pixel(tile, job.target.width, job.target.height, [&](s64 x, s32 y) {
        const s64 column = job.x.nearest(s32(x), y, job.source.width);
        const s32 row = job.y.nearest(s32(x), y, job.source.height);
        u8* made = job.target.row<u8>(y) + x * pixel_bytes;
        for (s32 i = 0; i < pixel_bytes; ++i)
            made[i] = column < 0 || row < 0 ? fill.bytes[i] : job.source.row<const u8>(row)[column * pixel_bytes + i];
    });
}

struct DivideJob {
    Image image;
    f64 divisor;
    u32* misfits;
};

template <class T>
__global__ void __launch_bounds__(PIXELWISE_THREADS)
    divide_disparities(const __grid_constant__ Batch<DivideJob> batch, const Holes holes) {
    u32 tile, misfits = 0;
    const DivideJob job = batch.find(tile);
    for_each_pixel(tile, job.image.width, job.image.height, [&](s64 x, s32 y) {
        T& value = job.image.row<T>(y)[x];
        value = holes.is_valid(value) ? holes.settle<T>((value - holes.offset) / job.divisor + holes.offset, misfits)
                                      : T(holes.marker);
    });
    if (misfits) atomicAdd(job.misfits, misfits);
}
