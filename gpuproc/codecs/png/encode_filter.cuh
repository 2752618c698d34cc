// An image as the byte stream that PNG compresses: each row's filter type, then its Paeth residuals.
// A palette's ids go unfiltered.
#pragma once
#include "cuda/common.cuh"

constexpr u32 PAETH = 4;

// The predictor for four bytes at once. The corner can win only when it lies between the other two, and its
// distance from the estimate is then the difference of theirs, so nothing needs more than eight bits.
__device__ inline u32 paeth(u32 left, u32 above, u32 corner) {
    const u32 left_error = __vabsdiffu4(above, corner), above_error = __vabsdiffu4(left, corner);
    const u32 corner_error = __vabsdiffu4(left_error, above_error);
    const u32 left_wins = __vcmpgeu4(above_error, left_error);
    const u32 winner = (left & left_wins) | (above & ~left_wins);
    const u32 error = (left_error & left_wins) | (above_error & ~left_wins);
    const u32 between = __vcmpne4(__vabsdiffu4(left, above), corner_error);
    const u32 corner_wins = between & ~__vcmpgeu4(corner_error, error);
    return (corner & corner_wins) | (winner & ~corner_wins);
}

// A mask of the bytes of a word from `first` on, which may lie outside the word.
__device__ inline u32 bytes_from(s32 first) { return first >= 4 ? 0 : ~0u << 8 * max(first, 0); }

// Puts a row's filter type at byte `at` of its residuals, and the end of the row before in front of that.
__device__ inline void start_row(const u32 (&before)[4], s32 at, u32 type, u32 (&residuals)[4]) {
#pragma unroll
    for (s32 i = 0; i < 4; ++i) {
        const u32 row = bytes_from(at - 4 * i), pixels = bytes_from(at + 1 - 4 * i);
        residuals[i] = (before[i] & ~row) | (type * 0x01010101u & row & ~pixels) | (residuals[i] & pixels);
    }
}

struct FilteredStream {
    Image image;
    u32 pixel_bytes, sample_bytes;
    u32 predicted;  // A mask: all ones for Paeth, or zero for no filter.

    __device__ u32 row_bytes() const { return image.width * pixel_bytes; }
    __device__ u32 size() const { return (row_bytes() + 1) * image.height; }

    // Sixteen bytes from any position; zeros past the end.
    __device__ uint4 read(u32 position) const {
        s32 y = position / (row_bytes() + 1), x = position % (row_bytes() + 1) - 1;
        u32 words[4] = {};
#pragma unroll 1
        do {
            u32 residuals[4] = {};
            const bool inside = y < image.height;
            if (inside) filter(y, x, residuals);
            if (x < 0) start_row(words, -x - 1, inside ? PAETH & predicted : 0, residuals);
#pragma unroll
            for (s32 i = 0; i < 4; ++i) words[i] = residuals[i];
            x -= row_bytes() + 1, ++y;
        } while (x >= -16);
        return make_uint4(words[0], words[1], words[2], words[3]);
    }

    // By one warp: whether the rows that these bytes touch, and the row above, are all zeros. Their residuals are
    // then zeros under any filter, and type 0 lets one run go on from row to row. A photograph fails at once.
    __device__ bool is_blank(u32 begin, u32 count) const {
        // A row longer than a strip would be read again by each of its strips.
        if (row_bytes() > 1 << 15) return false;
        const u32 first = max(begin / (row_bytes() + 1), 1u) - 1, last = (begin + count - 1) / (row_bytes() + 1);
        const u32 words_a_row = (row_bytes() + 15) / 16, total = (last + 1 - first) * words_a_row;
#pragma unroll 1
        for (u32 i = threadIdx.x; i < total + threadIdx.x; i += WARP) {
            const u32 word = i % words_a_row;
            const uint4 bytes = i < total ? __ldg(image.row<uint4>(first + i / words_a_row) + word) : uint4{};
            const s32 within = row_bytes() - 16 * word;
            const u32 set = (bytes.x & ~bytes_from(within)) | (bytes.y & ~bytes_from(within - 4)) |
                            (bytes.z & ~bytes_from(within - 8)) | (bytes.w & ~bytes_from(within - 12));
            if (__any_sync(ALL_LANES, set != 0)) return false;
        }
        return true;
    }

private:
    // Sixteen bytes of a row in PNG's byte order, and the same a pixel to the left.
    struct Window {
        u32 here[4], left[4];
    };

    // Zeros above and to the left of the image, and rubbish to its right.
    __device__ Window window(s32 y, s32 x) const {
        const s32 first = (x >> 3) - 1;
        const u32 pairs_in_row = y < 0 ? 0 : (row_bytes() + 7) / 8;
        const uint2* pairs = image.row<uint2>(y) + first;
        u32 loaded[8], words[6];
#pragma unroll
        for (s32 i = 0; i < 4; ++i) {
            const uint2 pair = u32(first + i) < pairs_in_row ? __ldg(pairs + i) : make_uint2(0, 0);
            loaded[2 * i] = pair.x, loaded[2 * i + 1] = pair.y;
        }
#pragma unroll
        for (s32 i = 0; i < 7; ++i) loaded[i] = x & 4 ? loaded[i + 1] : loaded[i];
        const u32 align_and_swap = (0x3210 + 0x1111 * (x & 3)) ^ 0x1111 * (sample_bytes - 1);
#pragma unroll
        for (s32 i = 0; i < 6; ++i) words[i] = __byte_perm(loaded[i], loaded[i + 1], align_and_swap);

        Window window;
#pragma unroll
        for (s32 i = 0; i < 4; ++i) window.here[i] = words[i + 2];
#pragma unroll
        for (s32 i = 0; i < 5; ++i) words[i] = pixel_bytes > 4 ? words[i] : words[i + 1];
#pragma unroll
        for (s32 i = 0; i < 4; ++i) window.left[i] = __funnelshift_r(words[i], words[i + 1], 8 * (-pixel_bytes & 3));
        return window;
    }

    __device__ void filter(s32 y, s32 x, u32 (&residuals)[4]) const {
        const Window row = window(y, x), above = window(y - 1, x);
#pragma unroll
        for (s32 i = 0; i < 4; ++i)
            residuals[i] = __vsub4(row.here[i], paeth(row.left[i], above.here[i], above.left[i]) & predicted);
    }
};
