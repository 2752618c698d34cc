// Undoes PNG's row filters. A byte depends on those to its left and above, so the work is a diagonal wavefront:
// each thread takes a row, one unit of bytes behind the thread above, and then the row THREADS further down.
#include "codecs/png/decode.cuh"

constexpr u32 THREADS = 128;
constexpr u32 UNIT = 48;  // Whole pixels of every size, and whole 16-byte words.
constexpr u32 UNIT_WORDS = UNIT / 4;

enum Filter : u32 { NONE, SUB, UP, AVERAGE, PAETH };

// With the neighbours that a filter ignores set to zero, Paeth's rule also gives None, Sub and Up.
__device__ inline int predict(int left, int above, int corner, bool average) {
    const int from_left = abs(above - corner), from_above = abs(left - corner);
    const int from_corner = abs(left + above - 2 * corner);
    const int nearest = from_left <= min(from_above, from_corner) ? left : from_above <= from_corner ? above : corner;
    return average ? (left + above) / 2 : nearest;
}

// Reads whole words from any address, and puts 16-bit samples in the GPU's byte order.
__device__ inline void load_unit(const u8* from, u32 sample_bytes, u32 (&words)[UNIT_WORDS]) {
    const u32 skew = u64(from) % 4, selector = (sample_bytes == 2 ? 0x2301 : 0x3210) + skew * 0x1111;
    const u32* aligned = reinterpret_cast<const u32*>(from - skew);
#pragma unroll
    for (u32 i = 0; i < UNIT_WORDS; ++i) words[i] = __byte_perm(aligned[i], aligned[i + 1], selector);
}

// False if this thread met a filter that does not exist.
template <u32 PIXEL_BYTES>
__device__ inline bool unfilter_rows(const PngJob& job) {
    const u32 height = job.image.height, units = (job.row_bytes + UNIT - 1) / UNIT;
    // The first thread must not begin its next row before the last has begun the row above that.
    const u32 period = max(units, THREADS);
    const u32 steps = (height - 1) / THREADS * period + (height - 1) % THREADS + units;
    int left[PIXEL_BYTES], corner[PIXEL_BYTES];
    u32 filter = NONE, y = threadIdx.x, unit = -threadIdx.x;
    bool valid = true;
    for (u32 step = 0; step < steps; ++step) {
        if (unit < units && y < height) {
            const u8* row = job.filtered + y * (job.row_bytes + 1);
            if (unit == 0) {
                filter = row[0];
                valid &= filter <= PAETH;
#pragma unroll
                for (u32 i = 0; i < PIXEL_BYTES; ++i) left[i] = corner[i] = 0;
            }
            u32 words[UNIT_WORDS], upper[UNIT_WORDS];
            load_unit(row + 1 + unit * UNIT, job.sample_bytes, words);
            uint4* const target = job.image.row<uint4>(y) + unit * (UNIT / 16);
#pragma unroll
            for (u32 i = 0; i < UNIT / 16; ++i) {
                const bool wanted = y && filter >= UP && unit * UNIT + 16 * i < job.row_bytes;
                const uint4 word = wanted ? target[i - job.image.pitch / 16] : make_uint4(0, 0, 0, 0);
                upper[4 * i] = word.x, upper[4 * i + 1] = word.y, upper[4 * i + 2] = word.z, upper[4 * i + 3] = word.w;
            }
            const int left_mask = filter == NONE || filter == UP ? 0 : 255, corner_mask = filter == PAETH ? 255 : 0;
#pragma unroll
            for (u32 i = 0; i < UNIT; ++i) {
                const u32 channel = i % PIXEL_BYTES, shift = i % 4 * 4;
                const int above = __byte_perm(upper[i / 4], 0, 0x4440 + i % 4);
                const int value = (words[i / 4] >> 2 * shift) + predict(left[channel], above, corner[channel], filter == AVERAGE);
                words[i / 4] = __byte_perm(words[i / 4], value, (0x3210 & ~(15 << shift)) | 4 << shift);
                left[channel] = value & left_mask, corner[channel] = above & corner_mask;
            }
#pragma unroll
            for (u32 i = 0; i < UNIT / 16; ++i)
                if (unit * UNIT + 16 * i < job.row_bytes)
                    target[i] = make_uint4(words[4 * i], words[4 * i + 1], words[4 * i + 2], words[4 * i + 3]);
        }
        if (++unit == period) unit = 0, y += THREADS;
        __syncthreads();
    }
    return valid;
}

__global__ void __launch_bounds__(THREADS) unfilter(PngJob* jobs) {
    const PngJob job = jobs[blockIdx.x];
    if (job.rejected) return;
    bool valid = false;
    switch (job.pixel_bytes) {
        case 1: valid = unfilter_rows<1>(job); break;
        case 2: valid = unfilter_rows<2>(job); break;
        case 3: valid = unfilter_rows<3>(job); break;
        case 4: valid = unfilter_rows<4>(job); break;
        case 6: valid = unfilter_rows<6>(job); break;
        case 8: valid = unfilter_rows<8>(job); break;
    }
    if (!valid) jobs[blockIdx.x].rejected = 1;
}
