// Pixels to deflated strips. Each strip is a zlib stream of one dynamic block, made by a block of one warp.
//
// The first kernel counts a strip's symbols, chooses its codes and so knows its size. The second goes through the
// pixels again, and writes the strip straight to its place. An image's payload is its strips' sizes, and then the
// strips, each padded to a whole word so that no two warps write to the same one.
#include "codecs/png/encode_bits.cuh"
#include "codecs/png/encode_symbols.cuh"
#include "codecs/png/huffman.cuh"
#include "codecs/tiff/jobs.cuh"
#include "codecs/tiff/pieces.cuh"

namespace tiff {

using huffman::Code;

// Distance 1 and one that is never used have a bit each, since every reader takes a complete code.
constexpr u32 DISTANCE_CODES = 2, CODE_LENGTHS = SYMBOLS + DISTANCE_CODES;
static_assert(CODE_LENGTHS % WARP == 0);
constexpr u32 ADLER_MODULUS = 65521, ZLIB_HEADER = 0x0178, ZLIB_BYTES = 2 + 4;
// The last block, dynamic, and the sizes of its three alphabets.
constexpr u32 BLOCK_START = 1 | 2 << 1 | (SYMBOLS - 257) << 3 | (DISTANCE_CODES - 1) << 8 | (HEADER_SYMBOLS - 4) << 13;

struct Job {
    Image image;
    u32* payload;
    u32 pixel_bytes, sample_bytes, strip_rows, first_strip, strip_count;
    u32 payload_bytes;  // Set by tiff_write.
};

struct Codes {
    u8 lengths[CODE_LENGTHS], header_lengths[WARP];
    u32 adler;
};
static_assert(sizeof(Codes) == 324, "encode_cuda.py allocates these");

struct Strip {
    Job& job;
    u32 index;

    __device__ Strip(Job* jobs, u32 count)
        : job(find_job(jobs, count, blockIdx.x, [](const Job& each) { return each.first_strip; })),
          index(blockIdx.x - job.first_strip) {}

    __device__ StripRows rows() const {
        const u32 top = index * job.strip_rows, count = min(job.strip_rows, job.image.height - top);
        const u32 row_bytes = job.image.width * job.pixel_bytes;
        return {job.image.row<u8>(top), job.image.pitch, row_bytes, count, job.pixel_bytes, job.sample_bytes};
    }
};

// Gives the Adler-32, and in `extra_bits` this lane's share of the bits that follow the codes of matches.
__device__ inline u32 count_symbols(const StripRows& rows, u32* counts, u32& extra_bits) {
    u32 plain = 0;
    u64 weighted = 0;
    rows.for_each_piece([&](const Piece& piece) {
#pragma unroll
        for (u32 i = 0; i < PIECE_BYTES; ++i)
            if (i < piece.literals) atomicAdd(&counts[piece.byte(i)], 1u);
        if (piece.match_length) {
            const Symbol symbol = match_symbol(piece.match_length);
            atomicAdd(&counts[symbol.value], 1u), extra_bits += symbol.extra_bits + 1;
        }
        const u32 sum = __dp4a(piece.words[0], 0x01010101u, __dp4a(piece.words[1], 0x01010101u, 0u));
        const u32 by_place = __dp4a(piece.words[0], 0x03020100u, __dp4a(piece.words[1], 0x07060504u, 0u));
        plain += sum, weighted += u64(rows.size() - piece.offset) * sum - by_place;
    });
    const u32 low = 1 + warp_sum(plain), high = rows.size() + warp_sum(u32(weighted % ADLER_MODULUS));
    return high % ADLER_MODULUS << 16 | low % ADLER_MODULUS;
}

__device__ inline void choose_codes(const Strip& strip, Codes& chosen) {
    __shared__ huffman::Workspace workspace;
    __shared__ u32 counts[CODE_LENGTHS], header_counts[WARP];
    __shared__ u8 lengths[CODE_LENGTHS], header_lengths[WARP];
    const u32 lane = threadIdx.x;
    for (u32 i = lane; i < CODE_LENGTHS; i += WARP) counts[i] = i == END_OF_BLOCK, lengths[i] = 1;
    header_counts[lane] = 0, header_lengths[lane] = 0;
    __syncwarp();

    u32 bits = 0;
    const u32 adler = count_symbols(strip.rows(), counts, bits);
    __syncwarp();
    huffman::choose_lengths(counts, SYMBOLS, huffman::MAX_BITS, lengths, workspace);
    // The header gives every length: coding their runs would save some 20 bytes a strip.
    for (u32 i = lane; i < CODE_LENGTHS; i += WARP) {
        chosen.lengths[i] = lengths[i], bits += counts[i] * lengths[i];
        atomicAdd(&header_counts[lengths[i]], 1u);
    }
    __syncwarp();
    huffman::choose_lengths(header_counts, HEADER_SYMBOLS, MAX_HEADER_CODE_BITS, header_lengths, workspace);
    chosen.header_lengths[lane] = header_lengths[lane];
    bits = warp_sum(bits + header_counts[lane] * header_lengths[lane]);
    bits += BLOCK_START_BITS + HEADER_SYMBOLS * HEADER_LENGTH_BITS;
    if (lane == 0) chosen.adler = adler, strip.job.payload[strip.index] = ZLIB_BYTES + (bits + 7) / 8;
}

__device__ inline void write_header(BitWriter& writer, const Codes& chosen) {
    __shared__ Code codes[HEADER_SYMBOLS];
    const u32 lane = threadIdx.x;
    huffman::assign_codes(chosen.header_lengths, HEADER_SYMBOLS, codes);
    writer.append_once(ZLIB_HEADER, 16);
    writer.append_once(BLOCK_START, BLOCK_START_BITS);
    const bool sends = lane < HEADER_SYMBOLS;
    writer.append_each(sends ? chosen.header_lengths[HEADER_ORDER[lane]] : 0, sends ? HEADER_LENGTH_BITS : 0);
#pragma unroll 1
    for (u32 i = lane; i < CODE_LENGTHS; i += WARP) {
        const Code code = codes[chosen.lengths[i]];
        writer.append_each(code.bits(), code.length());
    }
}

__device__ inline void write_piece(BitWriter& writer, const Piece& piece, const Code* codes) {
    static_assert(4 * huffman::MAX_BITS <= 64, "four literals share a part");
    Bits parts[2] = {};
#pragma unroll
    for (u32 i = 0; i < PIECE_BYTES; ++i) {
        const Code code = i < piece.literals ? codes[piece.byte(i)] : Code{};
        parts[i / 4].value |= u64(code.bits()) << parts[i / 4].count, parts[i / 4].count += code.length();
    }
    if (piece.match_length) {
        const Symbol symbol = match_symbol(piece.match_length);
        const Code code = codes[symbol.value].followed_by(symbol.extra, symbol.extra_bits + 1);
        parts[0] = {code.bits(), code.length()};
    }
    writer.append(parts);
}

__device__ inline void write_strip(const Strip& strip, const Codes& chosen) {
    __shared__ u32 staging[BitWriter::STAGING_WORDS];
    __shared__ Code codes[SYMBOLS];
    Job& job = strip.job;
    const auto words_of = [&](u32 index) { return (job.payload[index] + 3) / 4; };
    u32 before = 0;
    for (u32 i = threadIdx.x; i < strip.index; i += WARP) before += words_of(i);
    before = job.strip_count + warp_sum(before);
    if (threadIdx.x == 0 && strip.index == job.strip_count - 1) job.payload_bytes = 4 * (before + words_of(strip.index));

    BitWriter writer(reinterpret_cast<u8*>(job.payload + before), staging);
    write_header(writer, chosen);
    huffman::assign_codes(chosen.lengths, SYMBOLS, codes);
    strip.rows().for_each_piece([&](const Piece& piece) { write_piece(writer, piece, codes); });
    writer.append_once(codes[END_OF_BLOCK].bits(), codes[END_OF_BLOCK].length());
    writer.pad_to_byte();
    writer.append_once(__byte_perm(chosen.adler, 0, 0x0123), 32);
    writer.finish();
}

}  // namespace tiff

__global__ void __launch_bounds__(WARP) tiff_choose_codes(tiff::Job* jobs, u32 count, tiff::Codes* codes) {
    tiff::choose_codes({jobs, count}, codes[blockIdx.x]);
}

__global__ void __launch_bounds__(WARP) tiff_write(tiff::Job* jobs, u32 count, const tiff::Codes* codes) {
    tiff::write_strip({jobs, count}, codes[blockIdx.x]);
}
