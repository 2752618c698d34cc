// Turns a PNG's stored samples into pixels. A palette, grey of under 8 bits and 8-bit grey with a transparent
// level are all one look-up in a table of 256 pixels; each thread does 16 pixels, which fill whole 16-byte words.
// The other forms with tRNS compare each pixel with the transparent colour.
#include "cuda/common.cuh"

constexpr u32 THREADS = 256, GROUP = 16, GROUPS_A_THREAD = 4;

struct ExpandJob {
    Image stored, image;
    const u8* notes;  // The contents of PLTE, and then of tRNS.
    u32* rejected;
    u16 depth, channels, colors, transparency_bytes;
};

__device__ inline u32 transparent_sample(const ExpandJob& job, u32 sample) {
    return (job.notes[2 * sample] << 8 | job.notes[2 * sample + 1]) & ((1u << job.depth) - 1);
}

// The pixel for a stored value, with its first channel in the low byte.
__device__ inline u32 table_entry(const ExpandJob& job, u32 value) {
    if (!job.colors) {
        const bool opaque = !job.transparency_bytes || value != transparent_sample(job, 0);
        return (value * (255 / ((1u << job.depth) - 1)) & 255) | (opaque ? 0xff00 : 0);
    }
    if (value >= job.colors) return 0;
    const u8* color = job.notes + 3 * value;
    const u32 alpha = value < job.transparency_bytes ? job.notes[3 * job.colors + value] : 255;
    return color[0] | color[1] << 8 | color[2] << 16 | alpha << 24;
}

__device__ inline void load_group(const ExpandJob& job, u32 y, u32 group, u32 (&values)[GROUP]) {
    if (job.depth == 8) {
        const uint4 loaded = job.stored.row<uint4>(y)[group];
        const u32 words[] = {loaded.x, loaded.y, loaded.z, loaded.w};
#pragma unroll
        for (u32 i = 0; i < GROUP; ++i) values[i] = __byte_perm(words[i / 4], 0, 0x4440 + i % 4);
        return;
    }
    // The first pixel is in the top bits of the first byte.
    const u32 start = group * GROUP * job.depth;
    const uint2 loaded = job.stored.row<uint2>(y)[start / 64];
    u64 bits = (u64(__byte_perm(loaded.x, 0, 0x0123)) << 32 | __byte_perm(loaded.y, 0, 0x0123)) << start % 64;
#pragma unroll
    for (u32 i = 0; i < GROUP; ++i, bits <<= job.depth) values[i] = u32(bits >> 32) >> (32 - job.depth);
}

template <u32 CHANNELS>
__device__ inline void look_up(const ExpandJob& job, const u32* table, u32 y, u32 group) {
    const u32 present = min(job.image.width - group * GROUP, GROUP);
    u32 pixels[GROUP], greatest = 0;
    load_group(job, y, group, pixels);
#pragma unroll
    for (u32 i = 0; i < GROUP; ++i) {
        // What pads a row may hold anything.
        const u32 value = i < present ? pixels[i] : 0;
        greatest = max(greatest, value), pixels[i] = table[value];
    }
    if (job.colors && greatest >= job.colors) *job.rejected = 1;

    u32 words[GROUP * CHANNELS / 4] = {};
#pragma unroll
    for (u32 byte = 0; byte < GROUP * CHANNELS; ++byte)
        words[byte / 4] |= (pixels[byte / CHANNELS] >> byte % CHANNELS * 8 & 255) << byte % 4 * 8;
    uint4* const target = job.image.row<uint4>(y) + group * CHANNELS;
#pragma unroll
    for (u32 i = 0; i < CHANNELS; ++i)
        if (16 * i < present * CHANNELS)
            target[i] = make_uint4(words[4 * i], words[4 * i + 1], words[4 * i + 2], words[4 * i + 3]);
}

// Neighbouring threads take neighbouring pixels.
template <class T, u32 SAMPLES>
__device__ inline void add_alpha(const ExpandJob& job, u32 tile) {
    constexpr u32 TILE_PIXELS = THREADS * GROUPS_A_THREAD * GROUP;
    struct __align__(sizeof(T) * (SAMPLES + 1)) Pixel {
        T samples[SAMPLES + 1];
    };
    u32 transparent[SAMPLES];
#pragma unroll
    for (u32 i = 0; i < SAMPLES; ++i) transparent[i] = transparent_sample(job, i);
    const u32 width = job.image.width, end = min((tile + 1) * TILE_PIXELS, width * job.image.height);
#pragma unroll 1
    for (u32 index = tile * TILE_PIXELS + threadIdx.x; index < end; index += THREADS) {
        const u32 y = index / width, x = index % width;
        Pixel pixel;
        bool opaque = false;
#pragma unroll
        for (u32 i = 0; i < SAMPLES; ++i) {
            pixel.samples[i] = job.stored.row<T>(y)[x * SAMPLES + i];
            opaque |= pixel.samples[i] != transparent[i];
        }
        pixel.samples[SAMPLES] = opaque ? T(~0u) : T(0);
        job.image.row<Pixel>(y)[x] = pixel;
    }
}

__global__ void __launch_bounds__(THREADS) png_expand(const __grid_constant__ Batch<ExpandJob> batch) {
    __shared__ u32 table[THREADS];
    u32 tile;
    const ExpandJob job = batch.find(tile);
    const bool keyed = !job.colors && (job.depth == 16 || job.channels == 4);
    if (!keyed) table[threadIdx.x] = table_entry(job, threadIdx.x);
    // Another block may reject the file at any time, so threads part ways only after the barrier.
    __syncthreads();
    if (*job.rejected) return;
    if (keyed) {
        if (job.depth == 8) add_alpha<u8, 3>(job, tile);
        else if (job.channels == 2) add_alpha<u16, 1>(job, tile);
        else add_alpha<u16, 3>(job, tile);
        return;
    }
    const u32 groups_a_row = (job.image.width + GROUP - 1) / GROUP;
#pragma unroll 1
    for (u32 turn = 0; turn < GROUPS_A_THREAD; ++turn) {
        const u32 index = (tile * GROUPS_A_THREAD + turn) * THREADS + threadIdx.x;
        const u32 y = index / groups_a_row, group = index % groups_a_row;
        if (y >= job.image.height) return;
        switch (job.channels) {
            case 1: look_up<1>(job, table, y, group); break;
            case 2: look_up<2>(job, table, y, group); break;
            case 3: look_up<3>(job, table, y, group); break;
            case 4: look_up<4>(job, table, y, group); break;
        }
    }
}
