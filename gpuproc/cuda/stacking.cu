// Normalises images of one size, wherever they lie, into one array. The arithmetic is NumPy's, rounding for rounding.
#include "cuda/common.cuh"

// stacking.py repeats these.
constexpr u32 THREADS = 256, PIXELS_A_THREAD = 8;

// Neither has padding between its rows.
struct StackJob {
    const u8* source;
    u8* target;
    f32 white;
};

// The strides are the target's, in elements.
struct Form {
    s64 pixels, pixel_stride, channel_stride;
    f32 mean[4], deviation[4];
    s32 channels;
};

// To the nearest float16, and a tie to the even one.
__device__ inline u16 half_of(f32 value) {
    const u32 sign = __float_as_uint(value) >> 16 & 0x8000, bits = __float_as_uint(value) & 0x7fffffff;
    if (bits >= 0x47800000) return sign | (bits > 0x7f800000 ? 0x7e00 : 0x7c00);
    // Beside 0.5, a float's last place is that of a subnormal float16.
    if (bits < 0x38800000) return sign | (__float_as_uint(__fadd_rn(__uint_as_float(bits), 0.5f)) - 0x3f000000);
    return sign | (bits - 0x38000000 + 0xfff + (bits >> 13 & 1)) >> 13;
}

// A target of u8 takes the values as they are, and one of u16 holds float16.
template <class Source, class Target>
__global__ void __launch_bounds__(THREADS)
    stack_images(const __grid_constant__ Batch<StackJob> batch, const __grid_constant__ Form form) {
    u32 tile;
    const StackJob job = batch.find(tile);
    const Source* __restrict__ source = reinterpret_cast<const Source*>(job.source);
    Target* __restrict__ target = reinterpret_cast<Target*>(job.target);
    for (u32 turn = 0; turn < PIXELS_A_THREAD; ++turn) {
        const s64 pixel = (s64(tile) * PIXELS_A_THREAD + turn) * THREADS + threadIdx.x;
        if (pixel >= form.pixels) return;
        Source stored[4];
#pragma unroll
        for (s32 channel = 0; channel < 4; ++channel)
            stored[channel] = channel < form.channels ? source[pixel * form.channels + channel] : Source(0);
#pragma unroll
        for (s32 channel = 0; channel < 4; ++channel) {
            if (channel >= form.channels) break;
            Target& made = target[pixel * form.pixel_stride + channel * form.channel_stride];
            if constexpr (sizeof(Target) == 1) {
                made = stored[channel];
            } else {
                const f32 level = __fdiv_rn(f32(stored[channel]), job.white);
                const f32 value = __fdiv_rn(__fsub_rn(level, form.mean[channel]), form.deviation[channel]);
                if constexpr (sizeof(Target) == 2) made = half_of(value);
                else made = value;
            }
        }
    }
}
