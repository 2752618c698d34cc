// A baseline JPEG scan, in strips of consecutive MCUs that are coded side by side.
//   jpeg_code    A thread takes an 8 x 8 block through the DCT and measures its codes. A prefix sum places
//                them, and the strip's bits go wherever a pool that the batch shares has room.
//   jpeg_add_up  Sums the strips' lengths within each image: first in bits, and later in stuffed bytes.
//   jpeg_stuff   Cuts a strip's bits into the file's bytes: first to count them, and later to write them.
#include "codecs/jpeg/encode_blocks.cuh"

constexpr u32 THREADS = 192;
constexpr u32 END_OF_BLOCK = 0x00, SIXTEEN_ZEROS = 0xf0, DC_SYMBOLS = 256;
constexpr s32 DUMMY = 1 << 30;

struct EncodeJob {
    Image image;
    u32 first_strip, strip_count;
};

// Luma's or chroma's. Its odd length puts the two in different banks.
struct Coding {
    u32 reciprocals[64];         // In zigzag order.
    u32 codes[DC_SYMBOLS + 13];  // A code, shifted past the bits that follow it, over 5 bits of their joint length.
};

struct Strip {
    const u32* words;  // Highest bit first, and then a spare word.
    u32 job, bits;
    u64 length, start;  // What jpeg_add_up takes and gives.
    u64 skipped;        // The first bits, which complete a byte of the strip before.
};

// A column for each block: 16 words of samples, and later 32 of coefficients.
using Cells = u32[32][THREADS];

// An image's MCUs, which have 1 block (grey), 3 (4:4:4) or 6 (4:2:0).
template <u32 BLOCKS>
struct Grid {
    static constexpr u32 SIDE = BLOCKS == 6 ? 16 : 8;
    u32 across, count;

    __device__ explicit Grid(const Image& image)
        : across((image.width + SIDE - 1) / SIDE), count(across * ((image.height + SIDE - 1) / SIDE)) {}
    __device__ s32 left(u32 mcu) const { return mcu % across * SIDE; }
    __device__ s32 top(u32 mcu) const { return mcu / across * SIDE; }
};

__device__ __forceinline__ void store_row(Cells& cells, u32 block, u32 row, uint2 samples) {
    cells[2 * row][block] = samples.x, cells[2 * row + 1][block] = samples.y;
}

// Neighbouring threads read neighbouring runs of 8 pixels.
template <u32 BLOCKS>
__device__ __forceinline__ void load_samples(const Image& image, const Grid<BLOCKS>& grid, u32 first_mcu, Cells& cells) {
    constexpr u32 RUNS = BLOCKS == 1 ? THREADS : 64;
    const u32 run = threadIdx.x % RUNS, half = BLOCKS == 6 ? run % 2 : 0, slot = BLOCKS == 6 ? run / 2 : run;
    const u32 mcu = first_mcu + slot, block = slot * BLOCKS;
    if (mcu >= grid.count) return;
    const s32 x = grid.left(mcu) + 8 * half, top = grid.top(mcu), last = image.height - 1;
    for (s32 row = threadIdx.x / RUNS; row < 8; row += THREADS / RUNS) {
        if constexpr (BLOCKS == 1) {
            store_row(cells, block, row, samples_of<-1>(load_pixels<1>(image, x, min(top + row, last))));
        } else if constexpr (BLOCKS == 3) {
            const Pixels pixels = load_pixels<3>(image, x, min(top + row, last));
            store_row(cells, block, row, samples_of<0>(pixels));
            store_row(cells, block + 1, row, samples_of<1>(pixels));
            store_row(cells, block + 2, row, samples_of<2>(pixels));
        } else {
            // Below the image luma repeats its last row, and chroma the means of the last pair of rows.
            const s32 y = min(top + 2 * row, last & ~1);
            const Pixels upper = load_pixels<3>(image, x, y), lower = load_pixels<3>(image, x, min(y + 1, last));
            const uint2 first = samples_of<0>(upper), second = samples_of<0>(lower);
            const u32 luma = block + row / 4 * 2 + half;
            store_row(cells, luma, row % 4 * 2, y == top + 2 * row ? first : second);
            store_row(cells, luma, row % 4 * 2 + 1, second);
            cells[2 * row + half][block + 4] = means_of<1>(upper, lower);
            cells[2 * row + half][block + 5] = means_of<2>(upper, lower);
        }
    }
}

// Turns this thread's samples into coefficients in zigzag order. Gives a bit for each that is not zero.
__device__ __forceinline__ u64 transform_cells(Cells& cells, const Coding& coding) {
    constexpr u8 ZIGZAG[64] = {0,  1,  8,  16, 9,  2,  3,  10, 17, 24, 32, 25, 18, 11, 4,  5,  12, 19, 26, 33, 40, 48,
                               41, 34, 27, 20, 13, 6,  7,  14, 21, 28, 35, 42, 49, 56, 57, 50, 43, 36, 29, 22, 15, 23,
                               30, 37, 44, 51, 58, 59, 52, 45, 38, 31, 39, 46, 53, 60, 61, 54, 47, 55, 62, 63};
    s32 block[64];
#pragma unroll
    for (int i = 0; i < 64; ++i) block[i] = cells[i / 4][threadIdx.x] >> i % 4 * 8 & 255;
    forward_dct(block);
    u32 present[2] = {};
#pragma unroll
    for (int i = 0; i < 64; i += 2) {
        const s32 even = quantise(block[ZIGZAG[i]], coding.reciprocals[i]);
        const s32 odd = quantise(block[ZIGZAG[i + 1]], coding.reciprocals[i + 1]);
        cells[i / 2][threadIdx.x] = __byte_perm(even, odd, 0x5410);
        if (even) present[i / 32] |= 1u << i % 32;
        if (odd) present[i / 32] |= 2u << i % 32;
    }
    return u64(present[1]) << 32 | present[0];
}

__device__ __forceinline__ s32 coefficient_at(const Cells& cells, u32 index) {
    return s16(cells[index / 2][threadIdx.x] >> index % 2 * 16);
}

struct BitCounter {
    u32 bits = 0;
    __device__ void put(u32, u32 length) { bits += length; }
};

// Into zeroed words, the first and last of which it shares with its neighbours.
struct BitWriter {
    u32* word;
    u32 filled;
    u64 pending = 0;

    __device__ BitWriter(u32* words, u32 start) : word(words + start / 32), filled(start % 32) {}
    __device__ void put(u32 bits, u32 length) {
        pending = pending << length | bits;
        filled += length;
        if (filled >= 32) atomicOr(word++, u32(pending >> (filled -= 32)));
    }
    __device__ void finish() {
        if (filled) atomicOr(word, u32(pending) << (32 - filled));
    }
};

// The symbol is `base` plus the value's size in bits. A negative value is sent minus one.
template <class Sink>
__device__ __forceinline__ void put_value(Sink& sink, const Coding& coding, u32 base, s32 value) {
    const u32 size = 32 - __clz(abs(value)), entry = coding.codes[base + size];
    sink.put(entry >> 5 | (value + (value >> 31)) & ((1 << size) - 1), entry & 31);
}

template <class Sink>
__device__ __forceinline__ void put_block(Sink& sink, const Coding& coding, const Cells& cells, s32 dc_step, u64 present) {
    put_value(sink, coding, DC_SYMBOLS, dc_step);
    u32 next = 1;
    for (u64 rest = present & ~1ull; rest; rest &= rest - 1) {
        const u32 index = __ffsll(rest) - 1;
        u32 zeros = index - next;
#pragma unroll 1
        for (; zeros >= 16; zeros -= 16) put_value(sink, coding, SIXTEEN_ZEROS, 0);
        put_value(sink, coding, zeros << 4, coefficient_at(cells, index));
        next = index + 1;
    }
    if (next < 64) put_value(sink, coding, END_OF_BLOCK, 0);
}

__device__ inline u32 job_of_strip(const EncodeJob* jobs, u32 count, u32 strip) {
    u32 low = 0, high = count;
    while (high - low > 1) {
        const u32 middle = (low + high) / 2;
        if (jobs[middle].first_strip <= strip) low = middle;
        else high = middle;
    }
    return low;
}

// `pool_used` ends above `pool_words` if a strip found no room. That strip is left empty.
template <u32 BLOCKS>
__global__ void __launch_bounds__(THREADS, 3)
jpeg_code(const EncodeJob* jobs, u32 job_count, const u32* tables, Strip* strips, u32* pool, u64 pool_words, u64* pool_used) {
    __shared__ Cells cells;
    __shared__ Coding codings[2];
    __shared__ s32 dcs[THREADS];
    __shared__ u64 place;
    for (u32 i = threadIdx.x; i < sizeof codings / 4; i += THREADS) reinterpret_cast<u32*>(codings)[i] = tables[i];

    // The first slot repeats the MCU before the strip, for its DC values. Before an image that wraps round.
    const u32 number = job_of_strip(jobs, job_count, blockIdx.x);
    const EncodeJob job = jobs[number];
    const Grid<BLOCKS> grid(job.image);
    const u32 first_mcu = (blockIdx.x - job.first_strip) * (THREADS / BLOCKS - 1) - 1;
    load_samples(job.image, grid, first_mcu, cells);
    __syncthreads();

    constexpr u32 LUMA_BLOCKS = BLOCKS == 6 ? 4 : 1;
    const u32 mcu = first_mcu + threadIdx.x / BLOCKS, part = threadIdx.x % BLOCKS;
    const bool exists = mcu < grid.count, is_luma = part < LUMA_BLOCKS, is_coded = exists && threadIdx.x >= BLOCKS;
    // A block that only fills out its MCU is flat, at the level of the block before it.
    const bool is_dummy = BLOCKS == 6 && exists && is_luma &&
                          (grid.left(mcu) + part % 2 * 8 >= job.image.width || grid.top(mcu) + part / 2 * 8 >= job.image.height);
    const Coding& coding = codings[!is_luma];
    u64 present = 0;
    s32 dc = is_dummy ? DUMMY : 0;
    if (exists && !is_dummy) {
        present = transform_cells(cells, coding);
        dc = coefficient_at(cells, 0);
    }
    dcs[threadIdx.x] = dc;
    __syncthreads();

    s32 dc_step = 0;
    if (is_coded && !is_dummy) {
        u32 before = threadIdx.x - (!is_luma ? BLOCKS : part ? 1 : BLOCKS - LUMA_BLOCKS + 1);
        while (dcs[before] == DUMMY) --before;
        dc_step = dc - dcs[before];
    }
    BitCounter counter;
    if (is_coded) put_block(counter, coding, cells, dc_step, present);
    u32 bits;
    const u32 start = block_exclusive_sum<THREADS>(counter.bits, bits), word_count = (bits + 31) / 32 + 1;
    if (threadIdx.x == 0) place = atomicAdd(pool_used, u64(word_count));
    __syncthreads();

    const bool fits = place + word_count <= pool_words;
    u32* words = pool + (fits ? place : 0);
    if (threadIdx.x == 0) strips[blockIdx.x] = {words, number, fits ? bits : 0, fits ? bits : 0, 0, 0};
    if (!fits) return;
    for (u32 i = threadIdx.x; i < word_count; i += THREADS) words[i] = 0;
    __syncthreads();
    if (is_coded) {
        BitWriter writer(words, start);
        put_block(writer, coding, cells, dc_step, present);
        writer.finish();
    }
}

// A warp for each image.
__global__ void __launch_bounds__(WARP) jpeg_add_up(const EncodeJob* jobs, Strip* strips, u64* totals) {
    const u32 count = jobs[blockIdx.x].strip_count;
    strips += jobs[blockIdx.x].first_strip;
    u64 total = 0;
    for (u32 first = 0; first < count; first += WARP) {
        const u32 index = first + threadIdx.x, length = index < count ? strips[index].length : 0;
        const u32 through = warp_inclusive_sum(length);
        if (index < count) strips[index].start = total + through - length;
        total += __shfl_sync(ALL_LANES, through, WARP - 1);
    }
    if (threadIdx.x == 0) totals[blockIdx.x] = total;
}

// The first `count` bits of `head`, and then `tail`.
__device__ inline u32 joined(u32 head, u32 count, u32 tail) {
    return count >= 32 ? head : head & ~(~0u >> count) | tail >> count;
}

// A warp for each strip, which owns the bytes that begin in it. With no `targets` it only counts.
__global__ void __launch_bounds__(WARP) jpeg_stuff(const EncodeJob* jobs, Strip* strips, u8* const* targets) {
    Strip& strip = strips[blockIdx.x];
    const EncodeJob& job = jobs[strip.job];
    const u32* words = strip.words;
    const u32 bits = strip.bits, skipped = targets ? strip.skipped : (0 - strip.start) % 8;
    const u32 byte_count = (bits + 7 - skipped) / 8;
    u8* target = targets ? targets[strip.job] + strip.start : nullptr;

    // Ones fill a scan's last byte. Only a scan's last strip can be shorter than a byte.
    u32 following = ~0u;
    if (blockIdx.x + 1 < job.first_strip + job.strip_count) {
        const Strip& next = strips[blockIdx.x + 1];
        if (next.bits) following = joined(next.words[0], next.bits, ~0u);
    }

    u32 length = 0;
    for (u32 first = 0; 4 * first < byte_count; first += WARP) {
        const u32 index = first + threadIdx.x, count = 4 * index < byte_count ? min(byte_count - 4 * index, 4u) : 0;
        u32 word = 0;
        if (count) {
            word = __funnelshift_l(__ldg(words + index + 1), __ldg(words + index), skipped);
            word = joined(word, bits - skipped - 32 * index, following) & ~0u << (32 - 8 * count);
        }
        // A zero follows every FF, so that it is not taken for a marker.
        const u32 own = count + __popc(__vcmpeq4(word, ~0u)) / 8, through = warp_inclusive_sum(own);
        if (targets) {
            u8* at = target + length + through - own;
#pragma unroll
            for (u32 i = 0; i < 4; ++i) {
                const u8 byte = word >> (24 - 8 * i);
                if (i < count) *at++ = byte;
                if (byte == 0xff) *at++ = 0;
            }
        }
        length += __shfl_sync(ALL_LANES, through, WARP - 1);
    }
    if (!targets && threadIdx.x == 0) strip.length = length, strip.skipped = skipped;
}
