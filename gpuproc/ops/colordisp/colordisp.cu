// Colours disparities. Every colour map is a palette, held in shared memory, and a pixel's place in it takes
// one f32 division. A lane loads four pixels at once, several times over before it uses any, and RGB goes
// out through shared memory so that stores stay 16 bytes wide. Bytes skip the arithmetic: each block first
// colours the 256 values that they can hold.
#include "ops/holes/negatives.cuh"

constexpr u32 THREADS = 256;
constexpr u32 RUN = 512;
constexpr u32 PER_LANE = RUN / WARP;
constexpr u32 QUADS = PER_LANE / 4;
constexpr f32 LARGEST = 3.402823466e38f;

struct Job {
    Image source, target;
    Codec codec;
    u32* negatives;
    u32* range_keys;  // least and complemented greatest, as `to_key` gives them; null for a fixed range
};

// Takes a disparity to its place in the palette, as `_levels` of cpu.py does.
struct Ramp {
    f32 unit, origin, gain, span, bottom, top;

    __device__ Ramp(f32 low, f32 high, bool hue) {
        // A power of two changes no bit of the result, and keeps a vast range from overflowing.
        unit = fmaxf(fabsf(low), fabsf(high)) > 0x1p100f ? 0x1p-10f : 1.0f;
        span = fabsf(high * unit - low * unit);  // never -0
        origin = (hue ? high : low) * unit;
        // Both kinds fall as disparity rises, so that 0 / 0 in an empty range clamps to `top`, the low end.
        gain = hue ? 240 : 256;
        bottom = hue ? 0 : -255;
        top = hue ? 240 : 0;
    }

    __device__ u32 color(f32 disparity, const u32* palette) const {
        const bool valid = disparity == disparity;
        // NaN would take the division's slow path.
        const f32 distance = valid ? origin - disparity * unit : 1.0f;
        const f32 level = fmaxf(fminf(__fdiv_rn(__fmul_rn(distance, gain), span), top), bottom);
        const u32 color = palette[u32(fabsf(level))];
        return valid ? color : 0;
    }
};

// Keys order as the floats do, so that atomicMin can find the extremes.
__device__ inline u32 to_key(f32 value) {
    const u32 bits = __float_as_uint(value);
    return bits >> 31 ? ~bits : bits | 0x80000000u;
}

__device__ inline f32 from_key(u32 key) { return __uint_as_float(key >> 31 ? key & 0x7fffffffu : ~key); }

template <class T>
__device__ inline f32 to_disparity(const Codec& codec, T stored, bool marks = true) {
    const f64 disparity = codec.unscale(stored);
    const f32 narrowed = fminf(fmaxf(f32(disparity), -LARGEST), LARGEST);
    return (marks & codec.is_marked(stored)) | !is_finite(disparity) ? f32(hole()) : narrowed;
}

// `marks` says whether the codec's marker means a hole.
template <class T>
__device__ inline void decode(const Share<T, PER_LANE>& share, const Codec& codec, bool marks, f32 (&disparities)[PER_LANE]) {
    // Plain f32, the common case, needs no f64, which is slow on most cards.
    if (IS_FLOAT<T> && sizeof(T) == 4 && codec.scale == 1) {
        // A float map has at most one marker. If it has none, `invalid_low` is infinite.
        const f32 marker = marks ? f32(codec.invalid_low) : f32(hole());
#pragma unroll
        for (u32 i = 0; i < PER_LANE; ++i) disparities[i] = is_finite(f32(share[i])) & (f32(share[i]) != marker) ? share[i] : f32(hole());
    } else {
#pragma unroll
        for (u32 i = 0; i < PER_LANE; ++i) disparities[i] = to_disparity(codec, share[i], marks);
    }
}

template <class T>
__global__ void __launch_bounds__(THREADS) find_range(const __grid_constant__ Batch<Job> batch) {
    __shared__ u32 warp_keys[THREADS / WARP][2];
    u32 tile;
    const Job& job = batch.find(tile);
    const Run run = find_run<THREADS, RUN>(tile, job.source.width, job.source.height);
    f32 disparities[PER_LANE];
    decode(Share<T, PER_LANE>(job.source, run), job.codec, true, disparities);

    // fminf and fmaxf pass over the holes.
    f32 least = LARGEST, greatest = -LARGEST;
#pragma unroll
    for (u32 i = 0; i < PER_LANE; ++i) {
        if (place_in_run(i) >= run.length) continue;
        least = fminf(least, disparities[i]);
        greatest = fmaxf(greatest, disparities[i]);
    }
    for (u32 step = WARP / 2; step; step /= 2) {
        least = fminf(least, __shfl_xor_sync(ALL_LANES, least, step));
        greatest = fmaxf(greatest, __shfl_xor_sync(ALL_LANES, greatest, step));
    }
    if (threadIdx.x % WARP == 0) {
        warp_keys[threadIdx.x / WARP][0] = to_key(least);
        warp_keys[threadIdx.x / WARP][1] = ~to_key(greatest);
    }
    __syncthreads();
    if (threadIdx.x < 2) {
        u32 key = ~0u;
        for (u32 warp = 0; warp < THREADS / WARP; ++warp) key = min(key, warp_keys[warp][threadIdx.x]);
        atomicMin(job.range_keys + threadIdx.x, key);
    }
}

enum Sides : u32 { BELOW_LOW = 1, ABOVE_LOW = 2, BELOW_HIGH = 4, ABOVE_HIGH = 8, VARIED = ABOVE_LOW | BELOW_HIGH };

struct SidesJob {
    Image source;
    Codec codec;
    const u32* negatives;
    u32* sides;
    u32 tiles;
};

// Where an image's values lie relative to a fixed range. A few blocks read its runs, and stop once one of them
// has seen that the picture varies. The first run usually shows that.
template <class T>
__global__ void __launch_bounds__(THREADS) find_sides(const __grid_constant__ Batch<SidesJob> batch, f32 low, f32 high) {
    u32 tile;
    const SidesJob& job = batch.find(tile);
    for (u32 known = 0; (known & VARIED) != VARIED; tile += job.tiles) {
        const Run run = find_run<THREADS, RUN>(tile, job.source.width, job.source.height);
        if (!run.length) return;
        f32 disparities[PER_LANE];
        decode(Share<T, PER_LANE>(job.source, run), job.codec, !IS_FLOAT<T> || marker_holds(job.negatives), disparities);
        u32 sides = 0;
#pragma unroll
        for (u32 i = 0; i < PER_LANE; ++i) {
            const f32 value = place_in_run(i) < run.length ? disparities[i] : f32(hole());
            sides |= BELOW_LOW * (value < low) | ABOVE_LOW * (value > low) | BELOW_HIGH * (value < high) | ABOVE_HIGH * (value > high);
        }
        for (u32 step = WARP / 2; step; step /= 2) sides |= __shfl_xor_sync(ALL_LANES, sides, step);
        if (threadIdx.x % WARP == 0) known = sides | atomicOr(job.sides, sides);
        known = __shfl_sync(ALL_LANES, known, 0);
    }
}

template <u32 CHANNELS>
__device__ inline void store_colors(u8* target, const u32 (&colors)[PER_LANE], s32 length) {
    if constexpr (CHANNELS == 4) {
#pragma unroll
        for (u32 quad = 0; quad < QUADS; ++quad) {
            const u32* four = colors + 4 * quad;
            const s32 word = quad * WARP + threadIdx.x % WARP;
            if (4 * word < length)
                reinterpret_cast<uint4*>(target)[word] = {four[0], four[1], four[2], four[3]};
        }
    } else {
        __shared__ __align__(16) u32 staging[THREADS / WARP][RUN * 3 / 4];
        u32* staged = staging[threadIdx.x / WARP];
#pragma unroll
        for (u32 quad = 0; quad < QUADS; ++quad) {
            const u32* four = colors + 4 * quad;
            u32* three = staged + 3 * (quad * WARP + threadIdx.x % WARP);
            three[0] = __byte_perm(four[0], four[1], 0x4210);
            three[1] = __byte_perm(four[1], four[2], 0x5421);
            three[2] = __byte_perm(four[2], four[3], 0x6542);
        }
        store_staged<RUN * 3>(target, staged, length * 3);
    }
}

template <class T, u32 CHANNELS, bool REDO>
__device__ inline void color_tile(const Job& job, u32 tile, const u32* palette, f32 low, f32 high, s32 hue) {
    __shared__ u32 table[256];
    const Run run = find_run<THREADS, RUN>(tile, job.source.width, job.source.height);
    const Share<T, PER_LANE> share(job.source, run);
    if (job.range_keys) {
        low = from_key(job.range_keys[0]);
        high = from_key(~job.range_keys[1]);
        if (REDO) {  // `find_range` took -1 as a hole.
            low = fminf(low, -1.0f);
            high = fmaxf(high, -1.0f);
        }
    }
    const Ramp ramp(low, high, hue);
    for (u32 i = threadIdx.x; i < 256; i += THREADS)
        table[i] = sizeof(T) == 1 ? ramp.color(to_disparity(job.codec, i), palette) : palette[i];
    __syncthreads();

    u32 colors[PER_LANE];
    if constexpr (sizeof(T) == 1) {
#pragma unroll
        for (u32 i = 0; i < PER_LANE; ++i) colors[i] = table[share[i]];
    } else {
        if (!REDO) flag_negatives<T, PER_LANE>(job.negatives, share, run.length);
        f32 disparities[PER_LANE];
        decode(share, job.codec, !REDO, disparities);
#pragma unroll
        for (u32 i = 0; i < PER_LANE; ++i) colors[i] = ramp.color(disparities[i], table);
    }
    store_colors<CHANNELS>(job.target.row<u8>(run.y) + s64(run.x) * CHANNELS, colors, run.length);
}

template <class T, u32 CHANNELS>
__global__ void __launch_bounds__(THREADS)
colordisp(const __grid_constant__ Batch<Job> batch, const u32* palette, f32 low, f32 high, s32 hue) {
    u32 tile;
    const Job& job = batch.find(tile);
    color_tile<T, CHANNELS, false>(job, tile, palette, low, high, hue);
}

// For the maps in which -1 turned out to be a value. See negatives.cuh.
template <class T, u32 CHANNELS>
__global__ void __launch_bounds__(THREADS)
redo_colordisp(const __grid_constant__ Batch<Job> batch, const u32* palette, f32 low, f32 high, s32 hue, u32 blocks) {
    u32 block;
    const Job& job = batch.find(block);
    if (!has_both_negatives(job.negatives)) return;
    for_each_tile(block, blocks, count_tiles<THREADS, RUN>(job.source.width, job.source.height),
                  [&](u32 tile) { color_tile<T, CHANNELS, true>(job, tile, palette, low, high, hue); });
}
