// Normalises images of one size, wherever they lie, into one array. The arithmetic is NumPy's, rounding for rounding.
#include "cuda/common.cuh"

// stacking.py repeats these.
constexpr u32 THREADS = 256, PIXELS_A_THREAD = 8;

// No image has padding between its rows. `other` is the image that the source is mixed with.
struct StackJob {
    const u8 *source, *other;
    u8* target;
    f32 white, other_white;
};

// The box comes from the other image. If `blends`, every pixel is a weighted sum of the two instead.
struct Mix {
    s32 left, top, right, bottom, width, blends;
    f32 own_weight, other_weight;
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

template <class Source>
__device__ inline void load(Source (&stored)[4], const u8* image, s64 pixel, s32 channels) {
    const Source* __restrict__ source = reinterpret_cast<const Source*>(image);
#pragma unroll
    for (s32 channel = 0; channel < 4; ++channel)
        stored[channel] = channel < channels ? source[pixel * channels + channel] : Source(0);
}

__device__ inline f32 normalized(f32 stored, f32 white, const Form& form, s32 channel) {
    return __fdiv_rn(__fsub_rn(__fdiv_rn(stored, white), form.mean[channel]), form.deviation[channel]);
}

// A target of u8 takes the values as they are, and one of u16 holds float16.
template <class Source, class Target>
__global__ void __launch_bounds__(THREADS) stack_images(
    const __grid_constant__ Batch<StackJob> batch, const __grid_constant__ Form form, const __grid_constant__ Mix mix) {
    u32 tile;
    const StackJob job = batch.find(tile);
    Target* __restrict__ target = reinterpret_cast<Target*>(job.target);
    for (u32 turn = 0; turn < PIXELS_A_THREAD; ++turn) {
        const s64 pixel = (s64(tile) * PIXELS_A_THREAD + turn) * THREADS + threadIdx.x;
        if (pixel >= form.pixels) return;
        bool is_pasted = s64(mix.top) * mix.width <= pixel && pixel < s64(mix.bottom) * mix.width;
        if (is_pasted) {
            const s32 x = s32(pixel % mix.width);
            is_pasted = mix.left <= x && x < mix.right;
        }
        Source stored[4], others[4] = {};
        load(stored, is_pasted ? job.other : job.source, pixel, form.channels);
        if (mix.blends) load(others, job.other, pixel, form.channels);
#pragma unroll
        for (s32 channel = 0; channel < 4; ++channel) {
            if (channel >= form.channels) break;
            Target& made = target[pixel * form.pixel_stride + channel * form.channel_stride];
            if constexpr (sizeof(Target) == 1) {
                made = stored[channel];
            } else {
                f32 value = normalized(stored[channel], is_pasted ? job.other_white : job.white, form, channel);
                if (mix.blends) {
                    const f32 other = normalized(others[channel], job.other_white, form, channel);
                    value = __fadd_rn(__fmul_rn(other, mix.other_weight), __fmul_rn(value, mix.own_weight));
                }
                if constexpr (sizeof(Target) == 2) made = half_of(value);
                else made = value;
            }
        }
    }
}

// A mask or a map. `type` is NumPy's character for its elements. With more `channels` than the target has, three
// bytes are one value. The other fields are those of `Levels`.
struct ValuesJob {
    const u8* source;
    u8* target;
    s32 type, channels;
    f64 scale, offset, least_hole, most_hole;
};

template <class T>
__device__ inline T element(const u8* source, s32 type, s64 at) {
    switch (type) {
        case 'b': return T(reinterpret_cast<const s8*>(source)[at]);
        case 'H': return T(reinterpret_cast<const u16*>(source)[at]);
        case 'h': return T(reinterpret_cast<const s16*>(source)[at]);
        case 'I': return T(reinterpret_cast<const u32*>(source)[at]);
        case 'i': return T(reinterpret_cast<const s32*>(source)[at]);
        case 'L': case 'Q': return T(reinterpret_cast<const u64*>(source)[at]);
        case 'l': case 'q': return T(reinterpret_cast<const s64*>(source)[at]);
        case 'f': return T(reinterpret_cast<const f32*>(source)[at]);
        case 'd': return T(reinterpret_cast<const f64*>(source)[at]);
        case '?': return T(source[at] != 0);
        default: return T(source[at]);
    }
}

// A target of s64 takes ids as they are. One of f32 takes values in their true units, and NaN for a hole.
template <class Target>
__global__ void __launch_bounds__(THREADS)
    stack_values(const __grid_constant__ Batch<ValuesJob> batch, const __grid_constant__ Form form) {
    u32 tile;
    const ValuesJob job = batch.find(tile);
    Target* __restrict__ target = reinterpret_cast<Target*>(job.target);
    for (u32 turn = 0; turn < PIXELS_A_THREAD; ++turn) {
        const s64 pixel = (s64(tile) * PIXELS_A_THREAD + turn) * THREADS + threadIdx.x;
        if (pixel >= form.pixels) return;
        for (s32 channel = 0; channel < form.channels; ++channel) {
            const s64 at = pixel * job.channels + channel;
            Target& made = target[pixel * form.pixel_stride + channel * form.channel_stride];
            if constexpr (sizeof(Target) == 8) {
                made = element<s64>(job.source, job.type, at);
            } else {
                const u8* bytes = job.source + at;
                const f64 stored = job.channels > form.channels ? f64(bytes[0] << 16 | bytes[1] << 8 | bytes[2])
                                                                : element<f64>(job.source, job.type, at);
                const f32 value = f32((stored - job.offset) / job.scale);
                const bool is_hole = job.least_hole <= stored && stored <= job.most_hole;
                made = is_hole || !(fabsf(value) <= 3.402823466e38f) ? __uint_as_float(0x7fc00000) : value;
            }
        }
    }
}
