// Whether an image has any value that is not blank: content.py.
#include "ops/holes/holes.cuh"
#include "ops/pixels/pixelwise.cuh"

struct ContentJob {
    Image image;
    u32* found;
};

struct Blank {
    f64 low, high, also;
    s32 first_channel, end_channel, channels;
};

template <class T>
__global__ void __launch_bounds__(PIXELWISE_THREADS)
    find_content(const __grid_constant__ Batch<ContentJob> batch, const Blank blank) {
    u32 tile;
    const ContentJob job = batch.find(tile);
    bool found = false;
    for_each_pixel(tile, job.image.width, job.image.height, [&](s64 x, s32 y) {
        for (s32 channel = blank.first_channel; channel < blank.end_channel; ++channel) {
            const f64 value = f64(job.image.row<const T>(y)[x * blank.channels + channel]);
            found |= is_finite(value) & ((value < blank.low) | (value > blank.high)) & (value != blank.also);
        }
    });
    if (found) atomicOr(job.found, 1u);
}
