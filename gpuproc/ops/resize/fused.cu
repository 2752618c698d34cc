// Both passes of a blending filter on u8 pixels, with nothing between them in global memory.
//
// A block makes a tile, and walks down its source in chunks of rows. A chunk is split into channels in shared
// memory. Each thread filters one column of the result from it, and puts four rows to a word into a ring. Each
// warp then makes those of its rows whose taps are all in the ring.
//
// So in both passes a word holds four neighbouring taps of one channel. A weight is cut into 16 and 8 bits, and
// three dot products give the exact sum with no pixel unpacked. Weights are shifted to meet aligned words.
#include "ops/pixels/alpha.cuh"
#include "ops/resize/job.cuh"
#include "ops/pixels/vector.cuh"

// cuda.py repeats these, and the size of `Memory`.
constexpr int THREADS = 128;  // and the columns of a tile
constexpr int TILE_ROWS = 64;
constexpr int CHUNK_ROWS = 8;
constexpr int UNIT = 16;  // pixels that a thread splits at once

using Quad = Vector<u32, 4>;

// Four weights: the low 16 bits of each, in two pairs, and their signed high bytes.
struct Digits {
    u32 low[2], high;
};

struct alignas(16) RowDigits : Digits {};

struct alignas(16) RowTaps {
    s32 slot, words, needed;  // `needed` counts the words of rows from the tile's first on
};

__device__ inline u32 dot_signed(u32 pixels, u32 digits, u32 sum) {
#ifdef __CUDA_ARCH__
    asm("dp4a.u32.s32 %0, %1, %2, %3;" : "=r"(sum) : "r"(pixels), "r"(digits), "r"(sum));
#else
    for (int bit = 0; bit < 32; bit += 8) sum += u8(pixels >> bit) * s8(digits >> bit);
#endif
    return sum;
}

__device__ inline void prefetch(const u8* address) {
#ifdef __CUDA_ARCH__
    asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
#endif
}

// `rest` moved up by two bytes, over the two values clamped to bytes.
__device__ inline u32 push_bytes(u32 rest, s32 upper, s32 lower) {
#ifdef __CUDA_ARCH__
    asm("cvt.pack.sat.u8.s32.b32 %0, %1, %2, %3;" : "=r"(rest) : "r"(upper), "r"(lower), "r"(rest));
    return rest;
#else
    return rest << 16 | min(max(upper, 0), 255) << 8 | min(max(lower, 0), 255);
#endif
}

struct Sum {
    u32 low, high;

    __device__ void add(u32 pixels, const Digits& digits) {
        low = __dp2a_hi(digits.low[1], pixels, __dp2a_lo(digits.low[0], pixels, low));
        high = dot_signed(pixels, digits.high, high);
    }

    __device__ s32 result() const { return s32(low + (high << 16)) >> FRACTION; }
};

// Each starts at a half, to round. NVRTC 13.0 would give default member values to the first row alone.
template <int CHANNELS>
__device__ inline void start(Sum (&sums)[CHANNELS][4]) {
#pragma unroll
    for (int i = 0; i < 4 * CHANNELS; ++i) sums[i / 4][i % 4] = {1 << (FRACTION - 1), 0};
}

__device__ inline u32 pack(const Sum (&sums)[4]) {
    return push_bytes(push_bytes(0, sums[3].result(), sums[2].result()), sums[1].result(), sums[0].result());
}

// The digits of taps `from` to `from + 3`, of which those outside the span weigh nothing.
__device__ inline Digits digits_of(const Axis& axis, s32 pixel, s32 from, s32 count) {
    Digits digits = {};
#pragma unroll
    for (int i = 0; i < 4; ++i) {
        const u32 weight = u32(from + i) < u32(count) ? axis.weight<s32>(pixel, from + i) : 0;
        digits.low[i / 2] |= (weight & 0xffff) << 16 * (i % 2);
        digits.high |= (weight >> 16 & 255) << 8 * i;
    }
    return digits;
}

template <int CHANNELS>
struct Memory {
    // A unit's rows and channels lie together, so that their offsets are constants. The spare quad puts
    // neighbouring units into neighbouring banks.
    static constexpr int UNIT_QUADS = CHUNK_ROWS * CHANNELS + 1;
    static constexpr int SLOT_WORDS = THREADS * CHANNELS;

    s32 row_words, slots;
    RowTaps* rows;
    RowDigits* row_digits;
    Digits* column_digits;
    u32* ring;
    Quad* chunk;

    __device__ Memory(u8* bytes, const ResizeJob& job) : row_words((job.y.taps + 6) / 4), slots(row_words + 1) {
        rows = reinterpret_cast<RowTaps*>(bytes);
        row_digits = reinterpret_cast<RowDigits*>(rows + TILE_ROWS);
        column_digits = reinterpret_cast<Digits*>(row_digits + TILE_ROWS * row_words);
        ring = reinterpret_cast<u32*>(column_digits + THREADS * ((job.x.taps + 6) / 4));
        chunk = reinterpret_cast<Quad*>(ring + slots * SLOT_WORDS);
    }
};

// Channel `c` of the four pixels in `words`.
template <int CHANNELS>
__device__ inline u32 channel_of(const u32* words, int c) {
    if constexpr (CHANNELS == 1) return words[0];
    else if constexpr (CHANNELS == 2) return __byte_perm(words[0], words[1], c ? 0x7531 : 0x6420);
    else if constexpr (CHANNELS == 3)
        return __byte_perm(__byte_perm(words[0], words[1], c == 0 ? 0x630 : c == 1 ? 0x741 : 0x52), words[2],
                           c == 0 ? 0x5210 : c == 1 ? 0x6210 : 0x7410);
    else
        return __byte_perm(__byte_perm(words[0], words[1], 0x40 + 0x11 * c), __byte_perm(words[2], words[3], 0x40 + 0x11 * c),
                           0x5410);
}

// A word of whole pixels, each with `change` applied to its colours and its alpha.
template <int CHANNELS, class Change>
__device__ inline u32 with_alpha(u32 word, Change change) {
    u32 changed = 0;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
        const int last = i | (CHANNELS - 1);
        const u8 value = word >> 8 * i, alpha = word >> 8 * last;
        changed |= u32(i == last ? value : change(value, alpha)) << 8 * i;
    }
    return changed;
}

// Split the unit at `from`, where `room` bytes of the row are left, into a quad for each channel.
template <int CHANNELS>
__device__ inline void split_unit(Quad* to, const Quad* from, s32 room, bool weighs_alpha) {
    Quad loaded[CHANNELS];
#pragma unroll
    for (int i = 0; i < CHANNELS; ++i) loaded[i] = from[16 * i < room ? i : 0];
    u32 words[4 * CHANNELS];
#pragma unroll
    for (int i = 0; i < 4 * CHANNELS; ++i) words[i] = loaded[i / 4].at[i % 4];
    if (CHANNELS % 2 == 0 && weighs_alpha) {
#pragma unroll
        for (u32& word : words) word = with_alpha<CHANNELS>(word, [](u8 c, u8 a) { return times_alpha(c, a); });
    }
#pragma unroll
    for (int c = 0; c < CHANNELS; ++c) {
        Quad quad;
#pragma unroll
        for (int i = 0; i < 4; ++i) quad.at[i] = channel_of<CHANNELS>(words + i * CHANNELS, c);
        to[c] = quad;
    }
}

// One column of four rows, from `words` words of each row of `rows`, starting at `word`.
template <int CHANNELS>
__device__ inline void filter_across(u32* to, const Quad* rows, const Digits* digits, u32 word, s32 words) {
    Sum sums[CHANNELS][4];
    start(sums);
    const auto add = [&] {
        const u32* pixels = reinterpret_cast<const u32*>(rows) + word + word / 4 * (4 * Memory<CHANNELS>::UNIT_QUADS - 4);
        const Digits own = *digits;
#pragma unroll
        for (int i = 0; i < 4 * CHANNELS; ++i) sums[i % CHANNELS][i / CHANNELS].add(pixels[4 * i], own);
        ++word, digits += THREADS;
    };
    add();  // Apart from the loop, so that no sum needs clearing.
#pragma unroll 1
    while (--words > 0) add();
#pragma unroll
    for (int c = 0; c < CHANNELS; ++c) to[c] = pack(sums[c]);
}

// A lane's words of one row of the tile, of which `room` bytes are in the image.
template <int CHANNELS>
__device__ inline void filter_down(u32* to, s32 room, const Memory<CHANNELS>& memory, RowTaps taps, const RowDigits* digits,
                                   bool weighs_alpha) {
    const s32 lane = threadIdx.x % WARP;
    Sum sums[CHANNELS][4];
    start(sums);
    const auto add = [&] {
        const Quad* quads = reinterpret_cast<const Quad*>(memory.ring + taps.slot * memory.SLOT_WORDS) + lane;
        const RowDigits own = *digits++;
#pragma unroll
        for (int part = 0; part < CHANNELS; ++part) {
            const Quad quad = quads[part * WARP];
#pragma unroll
            for (int i = 0; i < 4; ++i) sums[part][i].add(quad.at[i], own);
        }
        if (++taps.slot == memory.slots) taps.slot = 0;
    };
    add();
#pragma unroll 1
    while (--taps.words > 0) add();
#pragma unroll
    for (int part = 0; part < CHANNELS; ++part) {
        u32 word = pack(sums[part]);
        if (CHANNELS % 2 == 0 && weighs_alpha) word = with_alpha<CHANNELS>(word, [](u8 c, u8 a) { return over_alpha(c, a); });
        const s32 index = part * WARP + lane;
        if (4 * index < room) to[index] = word;
    }
}

template <int CHANNELS>
__global__ void __launch_bounds__(THREADS, CHANNELS == 4 ? 5 : 6) resize_fused(const __grid_constant__ Jobs batch) {
    DYNAMIC_SHARED(bytes);
    u32 tile;
    const ResizeJob job = *batch.find(tile);
    const Memory<CHANNELS> memory(bytes, job);
    const s32 thread = threadIdx.x;
    const u32 across = (job.x.size + THREADS - 1) / THREADS;
    const s32 left = tile % across * THREADS, columns = min(THREADS, job.x.size - left);
    const s32 top = tile / across * TILE_ROWS, rows = min(TILE_ROWS, job.y.size - top);

    // Under a flip the last column lies furthest left.
    const Span one_end = job.x.spans[left], other_end = job.x.spans[left + columns - 1];
    const s32 source_left = min(one_end.first, other_end.first) / UNIT * UNIT;
    const u32 units = (max(one_end.end, other_end.end) - source_left + UNIT - 1) / UNIT;
    const s32 source_top = job.y.spans[top].first, source_rows = job.y.spans[top + rows - 1].end - source_top;

    u32 first_word = 0;
    s32 words = 0;
    if (thread < columns) {
        const Span span = job.x.spans[left + thread];
        const s32 count = span.end - span.first, shift = span.first % 4;
        first_word = (span.first - source_left) / 4, words = (shift + count + 3) / 4;
        for (s32 word = 0; word < words; ++word)
            memory.column_digits[word * THREADS + thread] = digits_of(job.x, left + thread, 4 * word - shift, count);
    }
    if (thread < rows) {
        const Span span = job.y.spans[top + thread];
        const s32 count = span.end - span.first, first = span.first - source_top, shift = first % 4;
        const s32 own_words = (shift + count + 3) / 4;
        memory.rows[thread] = {first / 4 % memory.slots, own_words, first / 4 + own_words};
        for (s32 word = 0; word < own_words; ++word)
            memory.row_digits[thread * memory.row_words + word] = {digits_of(job.y, top + thread, 4 * word - shift, count)};
    }

    const u8* source = job.source.row<const u8>(source_top) + s64(source_left) * CHANNELS;
    const s32 source_room = min(job.source.width - source_left, 1 << 20) * CHANNELS;
    u8* target = job.target.row<u8>(top) + left * CHANNELS;
    const u32 per_unit = (1 << 22) / units + 1;  // divides small numbers exactly
    s32 slot = 0, row = thread / WARP;
#pragma unroll 1
    for (s32 done = 0; done < source_rows; done += CHUNK_ROWS) {
        const u32 chunk_rows = min(CHUNK_ROWS, source_rows - done);
#pragma unroll 1
        for (u32 i = thread; i < chunk_rows * units; i += THREADS) {
            const u32 y = i * per_unit >> 22, unit = i - y * units, offset = unit * UNIT * CHANNELS;
            const u8* from = source + (done + y) * job.source.pitch + offset;
            // The next chunk is then on its way while this one is filtered.
            if (done + y + CHUNK_ROWS < source_rows) prefetch(from + CHUNK_ROWS * job.source.pitch);
            split_unit<CHANNELS>(memory.chunk + unit * memory.UNIT_QUADS + y * CHANNELS, reinterpret_cast<const Quad*>(from),
                                 source_room - offset, job.weighs_alpha);
        }
        __syncthreads();
#pragma unroll 1
        for (u32 y = 0; y < chunk_rows; y += 4) {
            if (words)
                filter_across<CHANNELS>(memory.ring + slot * memory.SLOT_WORDS + thread * CHANNELS, memory.chunk + y * CHANNELS,
                                        memory.column_digits + thread, first_word, words);
            if (++slot == memory.slots) slot = 0;
        }
        __syncthreads();
#pragma unroll 1
        for (; row < rows; row += THREADS / WARP) {
            const RowTaps taps = memory.rows[row];
            if (4 * taps.needed > done + CHUNK_ROWS) break;
            filter_down(reinterpret_cast<u32*>(target + row * job.target.pitch), columns * CHANNELS, memory, taps,
                        memory.row_digits + row * memory.row_words, job.weighs_alpha);
        }
    }
}
