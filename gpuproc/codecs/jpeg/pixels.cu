// A JPEG's coefficients to pixels. The fixed-point constants and the rounding are those that libjpeg has made the
// norm, so the pixels equal the host decoder's exactly.
#include "codecs/jpeg/decode.cuh"

constexpr u32 THREADS = 128;
constexpr u32 PIXELS_A_THREAD = 4;

// The place in zigzag order of the coefficient in row y and column x.
__device__ constexpr u32 zigzag(u32 y, u32 x) {
    if (x + y > 7) return 63 - zigzag(7 - y, 7 - x);
    return (x + y) * (x + y + 1) / 2 + ((x + y) % 2 ? y : x);
}

// The inverse DCT of eight values, STRIDE apart. Cosines have 13 bits, and SHIFT bits are rounded away.
template <u32 STRIDE, u32 SHIFT>
__device__ inline void transform(s32* values) {
    constexpr s32 ODD[4][4] = {
        {11363, 9633, 6437, 2260}, {9633, -2259, -11362, -6436}, {6437, -11362, 2261, 9633}, {2260, -6436, 9633, -11363}};
    s32 x[8];
#pragma unroll
    for (u32 i = 0; i < 8; ++i) x[i] = values[i * STRIDE];
    const s32 outer = (x[0] + x[4]) * 8192 + (1 << (SHIFT - 1)), inner = (x[0] - x[4]) * 8192 + (1 << (SHIFT - 1));
    const s32 outer_turn = x[2] * 10703 + x[6] * 4433, inner_turn = x[2] * 4433 - x[6] * 10704;
    const s32 even[4] = {outer + outer_turn, inner + inner_turn, inner - inner_turn, outer - outer_turn};
#pragma unroll
    for (u32 i = 0; i < 4; ++i) {
        const s32 odd = x[1] * ODD[i][0] + x[3] * ODD[i][1] + x[5] * ODD[i][2] + x[7] * ODD[i][3];
        values[i * STRIDE] = (even[i] + odd) >> SHIFT, values[(7 - i) * STRIDE] = (even[i] - odd) >> SHIFT;
    }
}

__device__ inline u32 to_byte(s32 value) { return min(max(value, 0), 255); }

template <u32 PLACE = 0>
__device__ inline void dequantize(const s16* stored, const u16* quantizers, s32* values) {
    constexpr u32 FROM = zigzag(PLACE / 8, PLACE % 8);
    values[PLACE] = stored[FROM] * quantizers[FROM];
    if constexpr (PLACE + 1 < BLOCK_SIZE) dequantize<PLACE + 1>(stored, quantizers, values);
}

// No picture comes near this. Beyond it decoders overflow, each in its own way.
__device__ inline bool out_of_range(const s32 (&values)[BLOCK_SIZE]) {
    constexpr u32 LIMIT = 1 << 14;
    u32 bits = 0;
#pragma unroll
    for (u32 i = 0; i < BLOCK_SIZE; ++i) bits |= values[i] + LIMIT;
    return bits >= 2 * LIMIT;
}

// A thread for each block, all in registers.
__global__ void __launch_bounds__(THREADS) transform_blocks(const __grid_constant__ Batch<JpegJob*> batch) {
    u32 tile;
    JpegJob& job = *batch.find(tile);
    const u32 index = tile * THREADS + threadIdx.x, unit = index / job.blocks_a_unit(), block = index % job.blocks_a_unit();
    if (!job.whole || unit >= job.units) return;
    const u32 component = block < job.luma_blocks() ? 0 : block - job.luma_blocks() + 1;
    u32 x = unit % job.units_a_row, y = unit / job.units_a_row;
    if (component == 0) x = x * job.across + block % job.across, y = y * job.down + block / job.across;

    union {
        uint4 words[BLOCK_SIZE / 8];
        s16 each[BLOCK_SIZE];
    } stored;
    const uint4* const words = reinterpret_cast<const uint4*>(job.unit_at(unit) + block * BLOCK_SIZE);
#pragma unroll
    for (u32 i = 0; i < BLOCK_SIZE / 8; ++i) stored.words[i] = words[i];
    s32 values[BLOCK_SIZE];
    dequantize(stored.each, job.quantizers + component * BLOCK_SIZE, values);
    bool overflows = out_of_range(values);
#pragma unroll
    for (u32 column = 0; column < 8; ++column) transform<8, 11>(values + column);
    overflows |= out_of_range(values);
    if (overflows) job.out_of_range = 1;

    const Image plane = job.planes[component];
#pragma unroll
    for (u32 row = 0; row < 8; ++row) {
        transform<1, 18>(values + 8 * row);
        u32 halves[2] = {};
#pragma unroll
        for (u32 i = 0; i < 8; ++i) halves[i / 4] |= to_byte(values[8 * row + i] + 128) << i % 4 * 8;
        if (8 * y + row < plane.height && 8 * x < plane.width) plane.row<uint2>(8 * y + row)[x] = make_uint2(halves[0], halves[1]);
    }
}

// Chroma at four pixels. Where it is halved, each gets 3/4 of the nearer sample and 1/4 of the next.
__device__ inline void upsample(const Image& plane, u32 across, u32 down, s32 x, s32 y, s32 (&chroma)[PIXELS_A_THREAD]) {
    const u8* near = plane.row<u8>(down == 2 ? y / 2 : y);
    const u8* far = down == 2 ? plane.row<u8>(min(max(y / 2 + (y % 2 ? 1 : -1), 0), plane.height - 1)) : near;
    if (across != 2) {
        const s32 bias = 1 + y % 2;
#pragma unroll
        for (u32 i = 0; i < PIXELS_A_THREAD; ++i) {
            const s32 column = across == 1 ? x + i : x / 4;
            chroma[i] = down == 2 ? (3 * near[column] + far[column] + bias) >> 2 : near[column];
        }
        return;
    }
    s32 columns[4];
#pragma unroll
    for (s32 i = 0; i < 4; ++i) {
        const s32 column = min(max(x / 2 + i - 1, 0), plane.width - 1);
        columns[i] = 3 * near[column] + far[column];
    }
    const s32 even_bias = down == 2 ? 8 : 4, odd_bias = down == 2 ? 7 : 8;
#pragma unroll
    for (u32 i = 0; i < PIXELS_A_THREAD; ++i)
        chroma[i] = (3 * columns[1 + i / 2] + columns[i / 2 + i % 2 * 2] + (i % 2 ? odd_bias : even_bias)) >> 4;
}

__global__ void __launch_bounds__(THREADS) join_planes(const __grid_constant__ Batch<JpegJob*> batch) {
    u32 tile;
    const JpegJob& job = *batch.find(tile);
    const Image image = job.image;
    const u32 index = tile * THREADS + threadIdx.x, groups = (image.width + PIXELS_A_THREAD - 1) / PIXELS_A_THREAD;
    const u32 y = index / groups, group = index % groups;
    if (!job.whole || y >= image.height) return;
    s32 blue[PIXELS_A_THREAD], red[PIXELS_A_THREAD];
    upsample(job.planes[1], job.across, job.down, group * PIXELS_A_THREAD, y, blue);
    upsample(job.planes[2], job.across, job.down, group * PIXELS_A_THREAD, y, red);
    const u32 lumas = job.planes[0].row<u32>(y)[group];
    u32 words[3] = {};
#pragma unroll
    for (u32 i = 0; i < PIXELS_A_THREAD; ++i) {
        const s32 luma = (lumas >> 8 * i & 255) << 16 | 1 << 15, cb = blue[i] - 128, cr = red[i] - 128;
        const s32 rgb[3] = {luma + 91881 * cr, luma - 22554 * cb - 46802 * cr, luma + 116130 * cb};
#pragma unroll
        for (u32 at = 3 * i; at < 3 * i + 3; ++at) words[at / 4] |= to_byte(rgb[at % 3] >> 16) << at % 4 * 8;
    }
#pragma unroll
    for (u32 i = 0; i < 3; ++i)
        if (4 * (3 * group + i) < 3 * image.width) image.row<u32>(y)[3 * group + i] = words[i];
}
