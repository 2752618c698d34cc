// One colour operation for each image, with Pillow's arithmetic, bit for bit. The last of 2 or 4 channels is kept.
// The _rn functions keep the compiler from fusing a product with a sum.
#include "ops/augment/color/hue.cuh"
#include "ops/pixels/tabled.cuh"

// `Code` of operations.py.
enum : s32 {
    IDENTITY, BRIGHTNESS, SATURATION, SHARPNESS, CONTRAST, AUTOCONTRAST, EQUALIZE, HUE, POSTERIZE, SOLARIZE, SOLARIZE_ADD
};

constexpr s32 LEVELS = 256;
static_assert(PIXELWISE_THREADS == LEVELS, "a thread takes one level");

struct ColorJob {
    Image source, target;
    u32* histogram;  // For each colour. CONTRAST has one, of the greys.
    f64 amount;
    s32 code;
};

__device__ inline s32 colors_of(s32 channels) { return channels < 3 ? 1 : 3; }

__device__ inline u8 gray_of(const u8* pixel, s32 colors) {
    return colors == 1 ? pixel[0] : (19595u * pixel[0] + 38470u * pixel[1] + 7471u * pixel[2] + 32768) >> 16;
}

// `factor` leads from `plain` at 0 to `value` at 1, and beyond.
__device__ inline u8 enhanced(s32 plain, s32 value, f32 factor) {
    return u8(fminf(fmaxf(f32(plain) + __fmul_rn(factor, f32(value - plain)), 0), 255));
}

__global__ void __launch_bounds__(PIXELWISE_THREADS) count_levels(const Table<ColorJob> table, s32 channels) {
    __shared__ u32 counts[3][LEVELS];
    const ColorJob job = table.job();
    const s32 colors = colors_of(channels), level = threadIdx.x;
    for (s32 c = 0; c < colors; ++c) counts[c][level] = 0;
    __syncthreads();
    table.for_own_pixels(job.source.width, job.source.height, [&](s64 x, s32 y) {
        const u8* pixel = job.source.row<const u8>(y) + x * channels;
        if (job.code == CONTRAST) atomicAdd(&counts[0][gray_of(pixel, colors)], 1u);
        else for (s32 c = 0; c < colors; ++c) atomicAdd(&counts[c][pixel[c]], 1u);
    });
    __syncthreads();
    for (s32 c = 0; c < colors; ++c)
        if (counts[c][level]) atomicAdd(&job.histogram[c * LEVELS + level], counts[c][level]);
}

// What the thread's level becomes in colour `c`, by an operation that needs the histogram. All threads call it.
__device__ inline u8 level_by_histogram(const ColorJob& job, s32 c) {
    __shared__ s32 ends[2];
    const s32 level = threadIdx.x;
    const u32* counts = job.histogram + (job.code == CONTRAST ? 0 : c * LEVELS);
    const u64 count = counts[level], pixels = u64(job.source.width) * job.source.height;
    u64 total;
    if (job.code == CONTRAST) {
        block_exclusive_sum<LEVELS>(count * level, total);
        return enhanced(s32(f64(total) / f64(pixels) + 0.5), level, f32(job.amount));
    }
    const u64 below = block_exclusive_sum<LEVELS>(count, total);
    if (count && below == 0) ends[0] = level;
    if (count && below + count == total) ends[1] = level;
    __syncthreads();
    const s32 low = ends[0], high = ends[1];
    if (low == high) return level;
    if (job.code == AUTOCONTRAST) {
        const f64 scale = 255.0 / (high - low);
        return min(max(s32(__dmul_rn(f64(level), scale) + __dmul_rn(f64(-low), scale)), 0), 255);
    }
    const u64 step = (total - counts[high]) / 255;
    return step ? u8(min((step / 2 + below) / step, 255ull)) : u8(level);
}

__device__ inline u8 new_level(const ColorJob& job, s32 c) {
    const s32 level = threadIdx.x;
    switch (job.code) {
        case BRIGHTNESS: return enhanced(0, level, f32(job.amount));
        case POSTERIZE: return level & -(256 >> s32(job.amount));
        case SOLARIZE: return level < job.amount ? level : 255 - level;
        case SOLARIZE_ADD: return level < 128 ? level + s32(job.amount) : level;
        case CONTRAST:
        case AUTOCONTRAST:
        case EQUALIZE: return level_by_histogram(job, c);
        default: return level;
    }
}

// Pillow's SMOOTH: the centre has the weight 5 and its eight neighbours 1. The image's edge stays as it is.
__device__ inline s32 smoothed(const Image& image, s64 x, s32 y, s32 c, s32 channels) {
    const u8* centre = image.row<const u8>(y) + x * channels + c;
    if (x == 0 || y == 0 || x == image.width - 1 || y == image.height - 1) return *centre;
    s32 sum = 4 * *centre;
    for (s32 dy = -1; dy <= 1; ++dy)
        for (s32 dx = -1; dx <= 1; ++dx) sum += centre[dy * image.pitch + dx * channels];
    return (sum + 6) / 13;
}

// The target may be the source, except for SHARPNESS.
__global__ void __launch_bounds__(PIXELWISE_THREADS) recolor(const Table<ColorJob> table, s32 channels) {
    __shared__ u8 levels[3][LEVELS];
    const ColorJob job = table.job();
    const s32 colors = colors_of(channels);
    for (s32 c = 0; c < colors; ++c) levels[c][threadIdx.x] = new_level(job, c);
    __syncthreads();
    const f32 factor = f32(job.amount);
    table.for_own_pixels(job.source.width, job.source.height, [&](s64 x, s32 y) {
        const u8* pixel = job.source.row<const u8>(y) + x * channels;
        u8* made = job.target.row<u8>(y) + x * channels;
        if (job.code == HUE && colors == 3) {
            shift_hue(pixel, made, s32(job.amount));
        } else if (job.code == SATURATION) {
            const s32 gray = gray_of(pixel, colors);
            for (s32 c = 0; c < colors; ++c) made[c] = enhanced(gray, pixel[c], factor);
        } else if (job.code == SHARPNESS) {
            for (s32 c = 0; c < colors; ++c) made[c] = enhanced(smoothed(job.source, x, y, c, channels), pixel[c], factor);
        } else {
            for (s32 c = 0; c < colors; ++c) made[c] = levels[c][pixel[c]];
        }
        if (channels > colors) made[colors] = pixel[colors];
    });
}
