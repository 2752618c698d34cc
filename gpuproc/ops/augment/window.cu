// Copies a window of any type, whose border repeats or mirrors the image.
#include "ops/pixels/border.cuh"
#include "ops/pixels/tabled.cuh"

struct WindowJob {
    Image source, target;
    s32 left, top;
};

__global__ void __launch_bounds__(PIXELWISE_THREADS)
    cut_with_border(const Table<WindowJob> table, s32 border, s32 pixel_bytes) {
    const WindowJob job = table.job();
    table.for_own_pixels(job.target.width, job.target.height, [&](s64 x, s32 y) {
        const s64 column = border_index(job.left + s32(x), job.source.width, border);
        const u8* pixel = job.source.row<const u8>(border_index(job.top + y, job.source.height, border)) + column * pixel_bytes;
        for (s32 i = 0; i < pixel_bytes; ++i) job.target.row<u8>(y)[x * pixel_bytes + i] = pixel[i];
    });
}
