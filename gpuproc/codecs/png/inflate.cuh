// Inflates one zlib stream (RFC 1950, 1951) with a whole block of threads.
//
// A window of the stream is cut into a span for each thread. Only the first thread knows where a symbol starts;
// the others guess. A Huffman decoder that starts wrong soon falls into step, so most end their spans at the
// right bit anyway. Each then starts again where its neighbour ended, until no start changes. A prefix sum of
// the spans' sizes places their output, and a last pass writes it.
#pragma once
#include "codecs/png/inflate_codes.cuh"
#include "codecs/png/inflate_output.cuh"

constexpr u32 SPAN_WORDS = 3;  // Odd, so that neighbours read different banks.
constexpr u32 LITERALS_A_TURN = 6;  // A warp pays for a match whenever one lane has one, so matches wait.

enum Stop : u32 { GOES_ON, AT_END_OF_BLOCK, AT_FAULT };

template <u32 THREADS>
struct InflateShared {
    static_assert(THREADS >= 2 * WARP, "two warps sort the codes, and the window must hold a block's header");
    static constexpr u32 RING = 32 * THREADS, WINDOW_WORDS = THREADS * SPAN_WORDS + 2;

    __align__(16) u16 cells[RING];
    u32 window[WINDOW_WORDS];
    BlockCodes codes;
    u32 span_ends[THREADS];  // bit << 2 | Stop
    u32 warp_verdicts[THREADS / WARP];
    u32 header_end;
};

// What a pass does with the symbols. Both keep `at`, the place in the output.
struct Counter {
    u32 at = 0;
    __device__ bool has_room() const { return true; }
    __device__ void literal(u32) { ++at; }
    __device__ bool match(u32 length, u32) { return at += length, true; }
};

template <class Output>
struct Writer {
    Output& output;
    u32 at;
    __device__ bool has_room() const { return at < output.limit(); }
    __device__ void literal(u32 value) { output.literal(at++, value); }
    __device__ bool match(u32 length, u32 distance) {
        if (distance > at) return false;
        output.match(at, length, distance);
        return at += length, true;
    }
};

// Lengths and distances come in groups of 2^GROUP_BITS symbols, each with one more extra bit than the last.
template <u32 GROUP_BITS>
__device__ inline u32 read_value(Bits& bits, u32& position, u32 index, u32 code_length) {
    const u32 extra_bits = max(index >> GROUP_BITS, 1u) - 1;
    position += code_length + extra_bits;
    bits.drop(code_length);
    return ((index - (extra_bits << GROUP_BITS)) << extra_bits) + bits.take(extra_bits);
}

// Decodes the symbols that start before `end`. Each turn takes a few literals, and then one symbol of any kind.
template <class Shared, class Sink>
__device__ inline Stop decode_span(const Shared& shared, u32& position, u32 end, Sink& sink) {
    const BlockCodes& codes = shared.codes;
    while (position < end && sink.has_room()) {
        Bits bits(shared.window, position);
        const u32 reach = min(end, position + codes.literals.REACH);
#pragma unroll
        for (u32 i = 0; i < LITERALS_A_TURN; ++i) {
            const Entry entry = codes.literals.look_up(bits);
            bits.drop(entry.packed);
            if (entry.plain_length() && position < reach) sink.literal(entry.value()), position += entry.plain_length();
        }
        if (position >= end) break;

        bits = Bits(shared.window, position);
        const Entry entry = codes.literals.decode(bits);
        if (entry.plain_length()) {
            sink.literal(entry.value()), position += entry.plain_length();
            continue;
        }
        // Index 0 is the end of the block, and the last length is 258 with no extra bits.
        const u32 index = entry.index() - 1, last = LITERAL_SYMBOLS - END_OF_BLOCK - 2;
        if (index > last) {
            position += entry.special_length();
            return entry.packed && entry.index() == 0 ? AT_END_OF_BLOCK : AT_FAULT;
        }
        const u32 length = read_value<2>(bits, position, index == last ? 0 : index, entry.special_length());
        const Entry far = codes.distances.decode(bits);
        const u32 distance = read_value<1>(bits, position, far.index(), far.special_length()) + 1;
        const bool exists = far.packed && far.index() < DISTANCE_SYMBOLS;
        if (!exists || !sink.match(length + (index == last ? 258 : 3), distance)) return AT_FAULT;
    }
    return GOES_ON;
}

// Every thread holds the same state, and so takes the same way through the methods.
template <u32 THREADS>
struct Inflater {
    using Shared = InflateShared<THREADS>;
    using Output = InflateOutput<THREADS, Shared::RING, LITERALS_A_TURN + 258>;

    Shared& shared;
    const u8* stream;  // On a word boundary.
    u32 stream_size;
    Output output;
    u32 bit = 0, produced = 0;

    // The first `skipped` bytes of `stream` are not part of it. The output needs room for Output::CHUNK bytes more.
    __device__ bool run(u32 skipped) {
        if (stream_size < skipped + 8) return false;
        const u32 method = stream[skipped], flags = stream[skipped + 1];
        bit = 8 * (skipped + 2);
        if (method % 16 != 8 || method / 16 > 7 || (method * 256 + flags) % 31 || flags & 32) return false;
        // A block's header is read serially, so a stream of tiny blocks is faster on the host.
        for (u32 blocks_left = 4096 + output.size / 1024; blocks_left; --blocks_left) {
            load_window();
            const u32 header = Bits(shared.window, bit % 32).low, kind = header >> 1 & 3;
            if (kind == 3 || !(kind ? read_codes(kind == 1) && inflate_block() : copy_stored_block())) return false;
            if (header & 1) return ends_well();
        }
        return false;
    }

    // The window starts at the word that holds `bit`. Past the stream's end it is zeros.
    __device__ void load_window() {
        __syncthreads();
        const u32* words = reinterpret_cast<const u32*>(stream);
#pragma unroll
        for (u32 turn = 0; turn <= SPAN_WORDS; ++turn) {
            const u32 i = turn * THREADS + threadIdx.x, word = bit / 32 + i;
            if (i < Shared::WINDOW_WORDS) shared.window[i] = 4 * word < stream_size ? words[word] : 0;
        }
        __syncthreads();
    }

    __device__ bool move_to(u32 bit_in_window) {
        bit = bit / 32 * 32 + bit_in_window;
        return bit <= 8 * stream_size;
    }

    __device__ bool read_codes(bool fixed) {
        bool valid = true;
        if (threadIdx.x < WARP) {
            u32 position = bit % 32 + 3;
            if (fixed) shared.codes.set_fixed_lengths();
            else valid = shared.codes.read_lengths(shared.window, position);
            if (threadIdx.x == 0) shared.header_end = position;
        }
        return __syncthreads_and(valid) && move_to(shared.header_end) && shared.codes.build(THREADS);
    }

    __device__ bool inflate_block() {
        const u32 span_end = (threadIdx.x + 1) * SPAN_WORDS * 32;
        for (;;) {
            load_window();
            u32 start = threadIdx.x ? threadIdx.x * SPAN_WORDS * 32 : bit % 32, size;
            const u32 last = agree_on_spans(start, span_end, size), ending = shared.span_ends[last];
            u32 total;
            const u32 before = block_exclusive_sum<THREADS>(threadIdx.x <= last ? size : 0, total);
            if (ending % 4 == AT_FAULT || total > output.size - produced || !move_to(ending / 4)) return false;

            Writer<Output> writer = {output, produced + before};
            produced += total;
            Stop stop = threadIdx.x <= last ? GOES_ON : AT_END_OF_BLOCK;
            for (u32 complete = 0; complete < produced;) {
                if (stop == GOES_ON) stop = decode_span(shared, start, span_end, writer);
                if (__syncthreads_or(stop == AT_FAULT)) return false;
                complete = min(produced, output.limit());
                output.flush(complete);
                __syncthreads();
            }
            if (ending % 4 == AT_END_OF_BLOCK) return true;
        }
    }

    // Finds each span's true start and its size in bytes. Gives the last thread whose span is in this block.
    // Each turn settles at least one more span.
    __device__ u32 agree_on_spans(u32& start, u32 span_end, u32& size) {
        Stop stop = GOES_ON;
        for (bool stale = true;;) {
            if (stale) {
                u32 position = start;
                Counter counter;
                stop = decode_span(shared, position, span_end, counter);
                size = counter.at;
                shared.span_ends[threadIdx.x] = position << 2 | stop;
            }
            __syncthreads();
            const u32 neighbour = threadIdx.x ? shared.span_ends[threadIdx.x - 1] : start << 2;
            stale = neighbour % 4 == GOES_ON && neighbour / 4 != start;
            if (stale) start = neighbour / 4;

            // All depends on the first thread that is stale or has stopped: its number, and 1 if it is stale.
            const u32 stale_lanes = __ballot_sync(ALL_LANES, stale);
            const u32 notable = stale_lanes | __ballot_sync(ALL_LANES, stop != GOES_ON || threadIdx.x == THREADS - 1);
            if (threadIdx.x % WARP == 0) {
                const u32 lane = __ffs(notable) - 1;
                shared.warp_verdicts[threadIdx.x / WARP] = notable ? (threadIdx.x + lane) << 1 | (stale_lanes >> lane & 1) : ~0u;
            }
            __syncthreads();
            u32 verdict = ~0u;
#pragma unroll
            for (u32 warp = 0; warp < THREADS / WARP; ++warp) verdict = min(verdict, shared.warp_verdicts[warp]);
            if (verdict % 2 == 0) return verdict / 2;
        }
    }

    __device__ bool copy_stored_block() {
        u32 from = (bit + 3 + 7) / 8 + 4;
        if (from > stream_size) return false;
        const u32 length = stream[from - 4] | stream[from - 3] << 8, inverse = stream[from - 2] | stream[from - 1] << 8;
        if (length + inverse != 0xffff || length > stream_size - from || length > output.size - produced) return false;
        for (const u32 end = produced + length; produced < end;) {
            const u32 count = min(end, output.limit()) - produced;
            for (u32 i = threadIdx.x; i < count; i += THREADS) output.literal(produced + i, stream[from + i]);
            from += count, produced += count;
            __syncthreads();
            output.flush(produced);
            __syncthreads();
        }
        bit = 8 * from;
        return true;
    }

    __device__ bool ends_well() {
        if (produced != output.size || (bit + 7) / 8 + 4 != stream_size) return false;
        const u8* sum = stream + stream_size - 4;
        return output.finish() == (u32(sum[0]) << 24 | sum[1] << 16 | sum[2] << 8 | sum[3]);
    }
};
