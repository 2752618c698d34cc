// A strip as the encoder sees it: the horizontal predictor's differences, 8 bytes of one row to a lane. Pieces that
// only repeat the byte before them join into matches at distance 1, and the others are literals.
#pragma once
#include "cuda/common.cuh"

namespace tiff {

constexpr u32 PIECE_BYTES = 8;
static_assert(PIECE_BYTES * WARP <= 258, "a warp's pieces fit one match");

struct Piece {
    u32 words[2];  // Zero after `size` bytes.
    u32 offset, size;
    u32 literals, match_length;  // The first piece of a match has all its length.

    __device__ u32 byte(u32 i) const { return words[i / 4] >> i % 4 * 8 & 255; }
};

// Samples of one or two bytes.
struct StripRows {
    const u8* first;
    s64 pitch;
    u32 row_bytes, rows, pixel_bytes, sample_bytes;

    __device__ u32 size() const { return row_bytes * rows; }

    // For a block of one warp. All lanes call `visit` together, with pieces that are empty past the end.
    template <class Visit>
    __device__ void for_each_piece(Visit visit) const {
        const u32 lane = threadIdx.x, pieces = across() * rows;
        u32 last_byte = 256;
        Loaded next = load(lane);
#pragma unroll 1
        for (u32 start = 0; start < pieces; start += WARP) {
            Piece piece = differences(next);
            next = load(start + WARP + lane);  // A turn ahead, to hide the wait.

            const u32 own_last = piece.size ? (u64(piece.words[1]) << 32 | piece.words[0]) >> 8 * (piece.size - 1) : 0;
            const u32 below = __shfl_up_sync(ALL_LANES, own_last, 1), before = lane ? below : last_byte;
            last_byte = __shfl_sync(ALL_LANES, own_last, WARP - 1);
            const bool repeats = piece.size == PIECE_BYTES && before < 256 && piece.words[0] == before * 0x01010101u &&
                                 piece.words[1] == piece.words[0];
            const u32 matched = __ballot_sync(ALL_LANES, repeats), starts = matched & ~(matched << 1);
            piece.literals = repeats ? 0 : piece.size;
            piece.match_length = starts >> lane & 1 ? PIECE_BYTES * __clz(__brev(~(matched >> lane))) : 0;
            visit(piece);
        }
    }

private:
    struct Loaded {
        u64 own, before;
        u32 offset, size;
    };

    __device__ u32 across() const { return (row_bytes + PIECE_BYTES - 1) / PIECE_BYTES; }

    __device__ Loaded load(u32 number) const {
        const u32 y = number / across(), x = number % across() * PIECE_BYTES;
        if (y >= rows) return {};
        const u64* const at = reinterpret_cast<const u64*>(first + y * pitch + x);
        return {__ldg(at), x ? __ldg(at - 1) : 0, y * row_bytes + x, min(row_bytes - x, PIECE_BYTES)};
    }

    __device__ Piece differences(const Loaded& loaded) const {
        const u32 shift = 8 * pixel_bytes;
        const u64 left = loaded.own << (shift - 1) << 1 | loaded.before >> (64 - shift);
        const u64 present = loaded.size ? ~0ull >> (64 - 8 * loaded.size) : 0;
        const auto word = [&](u32 by) {
            const u32 a = loaded.own >> by, b = left >> by;
            return (sample_bytes == 1 ? __vsub4(a, b) : __vsub2(a, b)) & u32(present >> by);
        };
        return {{word(0), word(32)}, loaded.offset, loaded.size, 0, 0};
    }
};

}  // namespace tiff
