// Pixels to IDAT chunks. The filtered bytes are cut into strips, and each strip becomes one deflate block in one
// chunk, made by a block of one warp. A strip's counts give its exact size, so it is written straight to its place.
// On flat colour a block's header would outweigh its contents, so neighbouring strips of few tokens share a block.
#include "codecs/png/crc.cuh"
#include "codecs/png/encode_bits.cuh"
#include "codecs/png/encode_filter.cuh"
#include "codecs/png/encode_runs.cuh"
#include "codecs/png/encode_symbols.cuh"
#include "codecs/png/huffman.cuh"

using huffman::Code;

constexpr u32 STRIP_BYTES = 32768;
// Strips that share a block are written by one warp in turn. With so few tokens, storing them never wins.
constexpr u32 MOST_JOINED_STRIPS = 16, MOST_JOINED_TOKENS = STRIP_BYTES / 2;
constexpr u32 ADLER_MODULUS = 65521;
constexpr u32 ZLIB_HEADER = 0x0178, ZLIB_HEADER_BYTES = 2, ADLER_BYTES = 4;
constexpr u32 CHUNK_HEAD_BYTES = 8, CRC_BYTES = 4, IDAT_TAG = 0x49444154;
constexpr u32 STORED = 0, DYNAMIC = 2, BLOCK_TYPE_BITS = 3, STORED_SIZE_BYTES = 4;

struct EncodeJob {
    FilteredStream stream;
    uint4* filtered;
    u8* chunks;
    u32 first_strip, strip_count;
};

// What the kernels hand on to each other about a strip.
struct Strip {
    u32 job, tokens;
    u32 joined;  // How many strips the block that starts here covers; 0 if an earlier block covers this one.
    u32 adler_low, adler_high;  // The strip's terms of the two sums; lay_out gives the last strip the totals.
    u32 stored, chunk_bytes, chunk_offset;
    u16 counts[SYMBOLS];
    u8 lengths[LENGTHS], header_lengths[HEADER_SYMBOLS];
};
static_assert(sizeof(Strip) == 912, "encode_cuda.py allocates these");

// The part of its image that this block's strip covers, or so many strips from it on.
struct Extent {
    u32 begin, size;
    bool first, last;
    uint4* filtered;

    __device__ Extent(const EncodeJob& job, u32 strips = 1)
        : begin((blockIdx.x - job.first_strip) * STRIP_BYTES),
          size(min(job.stream.size() - begin, strips * STRIP_BYTES)),
          first(begin == 0), last(begin + size == job.stream.size()), filtered(job.filtered + begin / PIECE) {}
};

__device__ inline u32 find_job(const EncodeJob* jobs, u32 count) {
    u32 low = 0;
    for (u32 high = count; high - low > 1;) {
        const u32 middle = (low + high) / 2;
        if (jobs[middle].first_strip <= blockIdx.x) low = middle;
        else high = middle;
    }
    return low;
}

// Adler-32 is the sum of the bytes, and their sum weighted by distance from the end, so pieces add up in any order.
struct AdlerTerms {
    u32 low = 0;
    u64 high = 0;

    __device__ void add(uint4 bytes, u32 distance) {
        const u32 words[] = {bytes.x, bytes.y, bytes.z, bytes.w};
        u32 sum = 0, by_place = 0;
#pragma unroll
        for (u32 i = 0; i < 4; ++i) {
            sum = __dp4a(words[i], 0x01010101u, sum);
            by_place = __dp4a(words[i], 0x03020100u + 0x04040404u * i, by_place);
        }
        low += sum;
        high += u64(distance) * sum - by_place;
    }
};

__global__ void __launch_bounds__(WARP) png_filter(const EncodeJob* jobs, u32 job_count, Strip* strips) {
    __shared__ u32 token_counts[TOKENS], match_counts[WARP];
    const u32 lane = threadIdx.x, job_index = find_job(jobs, job_count);
    const FilteredStream stream = jobs[job_index].stream;
    const Extent extent(jobs[job_index]);
    for (u32 token = lane; token < TOKENS; token += WARP) token_counts[token] = 0;
    match_counts[lane] = lane == 0;  // The symbols from END_OF_BLOCK up.
    __syncwarp();

    AdlerTerms adler;
    const bool blank = stream.is_blank(extent.begin, extent.size);
    const auto filter = [&](u32 offset) {
        const uint4 bytes = blank ? uint4{} : stream.read(extent.begin + offset);
        extent.filtered[offset / PIECE] = bytes;
        adler.add(bytes, stream.size() - extent.begin - offset);
        return bytes;
    };
    for_each_piece(extent.size, filter, [&](const Piece& piece) {
#pragma unroll
        for (u32 byte = 0; byte < PIECE; ++byte) atomicAdd(&token_counts[piece.token(byte)], 1u);
    });
    __syncwarp();
    for (u32 token = END_OF_BLOCK + lane; token < NO_TOKEN; token += WARP) {
        if (const u32 count = token_counts[token])
            atomicAdd(&match_counts[match_symbol(token - MATCH_TOKEN).value - END_OF_BLOCK], count);
    }
    __syncwarp();

    Strip& strip = strips[blockIdx.x];
    u32 tokens = 0;
    for (u32 symbol = lane; symbol < SYMBOLS; symbol += WARP)
        tokens += strip.counts[symbol] = symbol < END_OF_BLOCK ? token_counts[symbol] : match_counts[lane];
    tokens = warp_sum(tokens);
    const u32 low = warp_sum(adler.low), high = warp_sum(u32(adler.high % ADLER_MODULUS));
    if (lane == 0) strip.job = job_index, strip.tokens = tokens, strip.adler_low = low, strip.adler_high = high;
}

// How many of the header code's lengths must be written.
__device__ inline u32 header_lengths_sent(const u8* header_lengths) {
    const bool used = threadIdx.x < HEADER_SYMBOLS && header_lengths[HEADER_ORDER[threadIdx.x]];
    return 32 - __clz(__ballot_sync(ALL_LANES, used));
}

// A block covers the largest aligned group of 1, 2, 4 ... strips that has few enough tokens, so all of a group agree.
__device__ inline u32 strips_joined(const EncodeJob& job, const Strip* strips) {
    const u32 own = blockIdx.x - job.first_strip, other = own ^ threadIdx.x;
    const bool exists = threadIdx.x < MOST_JOINED_STRIPS && other < job.strip_count;
    // Each group that holds this strip is now the first so many lanes.
    const u32 tokens = warp_inclusive_sum(exists ? strips[job.first_strip + other].tokens : 0);
    const u32 fitting = __popc(__ballot_sync(ALL_LANES, tokens <= MOST_JOINED_TOKENS));
    const u32 group = min(1u << (31 - __clz(fitting | 1)), MOST_JOINED_STRIPS);
    return own & (group - 1) ? 0 : min(group, job.strip_count - own);
}

__global__ void __launch_bounds__(WARP) png_choose_codes(const EncodeJob* jobs, Strip* strips) {
    __shared__ huffman::Workspace workspace;
    __shared__ u32 counts[SYMBOLS], header_counts[WARP];
    __shared__ u8 lengths[LENGTHS], header_lengths[HEADER_SYMBOLS];
    const u32 lane = threadIdx.x;
    Strip& strip = strips[blockIdx.x];
    for (u32 symbol = lane; symbol < SYMBOLS; symbol += WARP) counts[symbol] = strip.counts[symbol];
    const u32 joined = strips_joined(jobs[strip.job], strips);
    if (!joined) {
        if (lane == 0) strip.joined = strip.chunk_bytes = 0;
        return;
    }
#pragma unroll 1
    for (u32 next = 1; next < joined; ++next) {
        for (u32 symbol = lane; symbol < SYMBOLS; symbol += WARP)
            if (symbol != END_OF_BLOCK) counts[symbol] += strips[blockIdx.x + next].counts[symbol];
    }
    if (lane < DISTANCES) lengths[SYMBOLS + lane] = DISTANCE_BITS;
    header_counts[lane] = 0;
    __syncwarp();

    u32 bits = 0;
    huffman::choose_lengths(counts, SYMBOLS, huffman::MAX_BITS, lengths, workspace);
    for (u32 symbol = lane; symbol < LENGTHS; symbol += WARP) {
        strip.lengths[symbol] = lengths[symbol];
        if (symbol < SYMBOLS) bits += counts[symbol] * (lengths[symbol] + bits_after(symbol));
    }
    for_each_header_symbol(lengths, [&](bool present, Symbol symbol) {
        if (present) atomicAdd(&header_counts[symbol.value], 1u), bits += symbol.extra_bits;
    });
    __syncwarp();
    huffman::choose_lengths(header_counts, HEADER_SYMBOLS, MAX_HEADER_CODE_BITS, header_lengths, workspace);
    if (lane < HEADER_SYMBOLS) {
        strip.header_lengths[lane] = header_lengths[lane];
        bits += header_counts[lane] * header_lengths[lane];
    }
    bits = warp_sum(bits) + BLOCK_START_BITS + HEADER_LENGTH_BITS * header_lengths_sent(header_lengths);

    const Extent extent(jobs[strip.job], joined);
    const u32 dynamic = extent.last ? (bits + 7) / 8 : (bits + BLOCK_TYPE_BITS + 7) / 8 + STORED_SIZE_BYTES;
    const u32 stored = 1 + STORED_SIZE_BYTES + extent.size;
    const u32 framing = CHUNK_HEAD_BYTES + extent.first * ZLIB_HEADER_BYTES + extent.last * ADLER_BYTES + CRC_BYTES;
    if (lane == 0) {
        strip.joined = joined, strip.stored = stored <= dynamic;
        strip.chunk_bytes = framing + min(stored, dynamic);
    }
}

// A block for each image.
__global__ void __launch_bounds__(WARP) png_lay_out(const EncodeJob* jobs, Strip* all_strips, u32* sizes) {
    const EncodeJob job = jobs[blockIdx.x];
    Strip* const strips = all_strips + job.first_strip;
    u32 size = 0;
    u64 low = 0, high = 0;
    for (u32 i = threadIdx.x; i < job.strip_count + threadIdx.x; i += WARP) {
        const u32 bytes = i < job.strip_count ? strips[i].chunk_bytes : 0, end = size + warp_inclusive_sum(bytes);
        if (i < job.strip_count) {
            strips[i].chunk_offset = end - bytes;
            low += strips[i].adler_low, high += strips[i].adler_high;
        }
        size = __shfl_sync(ALL_LANES, end, WARP - 1);
    }
    low = warp_sum(low), high = warp_sum(high);
    if (threadIdx.x == (job.strip_count - 1) % WARP) {
        Strip& last = strips[job.strip_count - 1];
        last.adler_low = (1 + low) % ADLER_MODULUS;
        last.adler_high = (job.stream.size() + high) % ADLER_MODULUS;
        sizes[blockIdx.x] = size;
    }
}

__device__ inline void start_stored_block(BitWriter& writer, u32 size, bool last) {
    writer.append_once(last | STORED << 1, BLOCK_TYPE_BITS);
    writer.pad_to_byte();
    writer.append_once(size | ~size << 16, 32);
}

__device__ inline void write_stored_block(BitWriter& writer, const Extent& extent) {
    start_stored_block(writer, extent.size, extent.last);
    for (u32 offset = threadIdx.x * PIECE; offset < extent.size + threadIdx.x * PIECE; offset += TILE) {
        const uint4 bytes = offset < extent.size ? extent.filtered[offset / PIECE] : uint4{};
        const u32 count = 8 * __popc(present_bytes(offset, extent.size)), first = min(count, 64u);
        const Bits halves[] = {{u64(bytes.y) << 32 | bytes.x, first}, {u64(bytes.w) << 32 | bytes.z, count - first}};
        writer.append(halves);
    }
}

__device__ inline void write_block_header(BitWriter& writer, const u8* lengths, const u8* header_lengths, bool last) {
    __shared__ Code codes[HEADER_SYMBOLS];
    const u32 lane = threadIdx.x, sent = header_lengths_sent(header_lengths);
    huffman::assign_codes(header_lengths, HEADER_SYMBOLS, codes);
    writer.append_once(
        last | DYNAMIC << 1 | (SYMBOLS - 257) << 3 | (DISTANCES - 1) << 8 | (sent - 4) << 13, BLOCK_START_BITS);
    writer.append_each(lane < sent ? header_lengths[HEADER_ORDER[lane]] : 0, lane < sent ? HEADER_LENGTH_BITS : 0);
    for_each_header_symbol(lengths, [&](bool present, Symbol symbol) {
        const Code code = present ? codes[symbol.value].followed_by(symbol.extra, symbol.extra_bits) : Code{};
        writer.append_each(code.bits(), code.length());
    });
}

// Makes a table by symbol into one by token.
__device__ inline void expand_match_codes(Code* codes) {
    const Code own = threadIdx.x < SYMBOLS - END_OF_BLOCK ? codes[END_OF_BLOCK + threadIdx.x] : Code{};
    for (u32 token = END_OF_BLOCK + threadIdx.x; token < NO_TOKEN; token += WARP) {
        const Symbol symbol = match_symbol(token - MATCH_TOKEN);
        const Code code = {__shfl_sync(ALL_LANES, own.packed, symbol.value - END_OF_BLOCK)};
        codes[token] = code.followed_by(symbol.extra, symbol.extra_bits + DISTANCE_BITS);
    }
    if (threadIdx.x == 0) codes[NO_TOKEN] = {};
    __syncwarp();
}

__device__ inline Bits encode_word(const Piece& piece, u32 word, const Code* table) {
    static_assert(2 * huffman::MAX_BITS + 5 + DISTANCE_BITS <= 32, "a match and a literal share a register");
    Code codes[4];
#pragma unroll
    for (u32 i = 0; i < 4; ++i) codes[i] = table[piece.token(4 * word + i)];
    // A funnel shift looks only at the length's bits, which saves masking them.
    const u32 low = codes[0].bits() | __funnelshift_l(0, codes[1].bits(), codes[0].packed);
    const u32 high = codes[2].bits() | __funnelshift_l(0, codes[3].bits(), codes[2].packed);
    const u32 low_count = codes[0].packed + codes[1].packed, count = low_count + codes[2].packed + codes[3].packed;
    return {low | u64(high) << (low_count & 63), count & 63};
}

__device__ inline void write_dynamic_block(BitWriter& writer, const Strip& strip, const Extent& extent) {
    __shared__ Code codes[TOKENS];
    __shared__ u8 lengths[LENGTHS];
    for (u32 symbol = threadIdx.x; symbol < LENGTHS; symbol += WARP) lengths[symbol] = strip.lengths[symbol];
    __syncwarp();
    write_block_header(writer, lengths, strip.header_lengths, extent.last);
    huffman::assign_codes(lengths, SYMBOLS, codes);
    const Code end_of_block = codes[END_OF_BLOCK];
    __syncwarp();
    expand_match_codes(codes);

    // Strip by strip, to find the tokens that were counted.
#pragma unroll 1
    for (u32 done = 0; done < extent.size; done += STRIP_BYTES) {
        const uint4* const filtered = extent.filtered + done / PIECE;
        const auto read = [&](u32 offset) { return __ldg(filtered + offset / PIECE); };
        for_each_piece(min(extent.size - done, STRIP_BYTES), read, [&](const Piece& piece) {
            Bits parts[4];
#pragma unroll
            for (u32 word = 0; word < 4; ++word) parts[word] = encode_word(piece, word, codes);
            writer.append(parts);
        });
    }
    writer.append_once(end_of_block.bits(), end_of_block.length());
    // An empty stored block lets the next strip start on a byte.
    if (extent.last) writer.pad_to_byte();
    else start_stored_block(writer, 0, false);
}

__device__ inline void store_big_endian(u8* target, u32 value) {
    if (threadIdx.x < 4) target[threadIdx.x] = value >> (24 - 8 * threadIdx.x);
}

__global__ void __launch_bounds__(WARP) png_write(const EncodeJob* jobs, const Strip* strips) {
    __shared__ u32 staging[BitWriter::STAGING_WORDS];
    const Strip& strip = strips[blockIdx.x];
    if (!strip.joined) return;
    const Extent extent(jobs[strip.job], strip.joined);
    const Strip& final = strips[blockIdx.x + strip.joined - 1];
    u8* const chunk = jobs[strip.job].chunks + strip.chunk_offset;
    u8* const data = chunk + CHUNK_HEAD_BYTES;

    BitWriter writer(data, staging);
    if (extent.first) writer.append_once(ZLIB_HEADER, 8 * ZLIB_HEADER_BYTES);
    if (strip.stored) write_stored_block(writer, extent);
    else write_dynamic_block(writer, strip, extent);
    if (extent.last) writer.append_once(__byte_perm(final.adler_low, final.adler_high, 0x0145), 8 * ADLER_BYTES);
    writer.finish();

    // The tag and the CRC come last, over the bytes that the writer may overwrite.
    const u32 size = strip.chunk_bytes - CHUNK_HEAD_BYTES - CRC_BYTES;
    const u32 checksum = warp_crc32(crc::OF_IDAT_TAG, data, size);
    __syncwarp();
    store_big_endian(chunk, size);
    store_big_endian(chunk + 4, IDAT_TAG);
    store_big_endian(data + size, checksum);
}
