// Decodes the Huffman codes of a JPEG scan into coefficients, and checks that it holds exactly the blocks that its
// header promises.
//
// Each thread of a block walks one span of the scan, from a guessed state. A walk that starts wrong soon falls
// into step, so each starts again where its neighbour ended, until no start changes. Sums over the spans then
// tell each its first block and its DC predictions, and a last walk stores the coefficients.
#include "codecs/jpeg/tables.cuh"

constexpr u32 THREADS = 512, SHORTEST_SPAN = 256, MOST_TURNS = 64;
// Nearly every walk falls into step within so many bytes.
constexpr u32 RUN_UP = 1024;
constexpr u32 TABLES = 2 * COMPONENTS, FAST_BITS = 10;
constexpr u32 FIRST_RESTART = 0xd0, END_OF_IMAGE = 0xd9;

__device__ inline bool has_ff_byte(u32 word) { return (~word - 0x01010101) & word & 0x80808080; }

__device__ inline void prefetch(const void* address) {
#ifdef __CUDA_ARCH__
    asm volatile("prefetch.global.L1 [%0];" ::"l"(address));
#endif
}

// Longer codes nearly always start with six ones, so the second half of a table goes by the ten bits after those.
struct Codes {
    static constexpr u32 HALF = 1 << FAST_BITS, SIX_ONES = (1 << LONGEST_CODE) - HALF;
    HuffmanTable tables[TABLES];
    u16 fast[TABLES][2 * HALF];

    __device__ void fill(u32 table, u32 index) {
        fast[table][index] = index < HALF ? search(tables[table], index << (LONGEST_CODE - FAST_BITS), FAST_BITS)
                                          : search(tables[table], SIX_ONES + index - HALF, LONGEST_CODE);
    }

    __device__ u32 decode(u32 table, u32 bits) const {
        const u32 found = fast[table][bits < SIX_ONES ? bits >> (LONGEST_CODE - FAST_BITS) : bits - SIX_ONES + HALF];
        return found ? found : search(tables[table], bits, LONGEST_CODE);
    }
};

// The coded bits, less the zero that follows each FF. It halts at a marker, and there always is one.
struct Reader {
    const u8* file;
    u32 next, end;
    u64 bits = 0;
    u32 count = 0, beyond = 0;  // Bits in hand, and bits ever taken from `end` on.
    bool at_marker = false;

    __device__ bool in_span() const { return next < end || count > beyond; }

    __device__ void refill() {
        if (count > 32) return;
        const u32* words = reinterpret_cast<const u32*>(file) + next / 4;
        // Each thread reads its own part of the file, so at most steps one of a warp would miss the cache.
        if (next % 32 < 4) prefetch(words + 16);
        const u32 word = __byte_perm(words[0], words[1], 0x0123 + next % 4 * 0x1111);
        if (!has_ff_byte(word)) {
            bits |= u64(word) << (32 - count);
            count += 32, next += 4, beyond += 8 * min(next - min(next, end), 4u);
            return;
        }
        while (count <= 32 && !at_marker) {
            const u32 byte = file[next];
            at_marker = byte == 0xff && file[next + 1];
            if (at_marker) return;
            bits |= u64(byte) << (56 - count);
            count += 8, beyond += next >= end ? 8 : 0, next += byte == 0xff ? 2 : 1;
        }
    }

    __device__ void drop(u32 some) { bits <<= some, count -= some; }

    __device__ bool at_padding() const { return at_marker && count < 8 && bits == ~(~0ull >> count); }
};

// Stores coefficients eight at a time, into cleared memory. One at a time takes nearly half of the kernel's time.
struct Writer {
    struct alignas(16) Eight {
        u64 low, high;
    };
    Eight *target = nullptr, held = {};
    bool is_first = true;

    __device__ void put(s16* unit, u32 place, s32 value) {
        Eight* const own = reinterpret_cast<Eight*>(unit) + place / 8;
        if (own != target) flush(false), target = own;
        const u64 moved = u64(u16(value)) << place % 4 * 16;
        held.low |= place & 4 ? 0 : moved, held.high |= place & 4 ? moved : 0;
    }

    // A span may share its first and its last eight with a neighbour.
    __device__ void flush(bool is_last) {
        if (!target) return;
        if (is_first || is_last) atomicOr(&target->low, held.low), atomicOr(&target->high, held.high);
        else *target = held;
        held = {}, is_first = false;
    }
};

// What a walk adds up. The predictions are in separate variables, since an array would go to local memory.
struct Tally {
    u32 units = 0, restarts = 0;
    s32 luma = 0, blue = 0, red = 0;

    __device__ s32 predict(u32 component, s32 difference) {
        return component == 0 ? luma += difference : component == 1 ? blue += difference : red += difference;
    }
};

// A state is `bits into the span << 10 | block << 6 | coefficient`; 0 is the start of a unit.
struct Walk {
    Tally tally;
    u32 end_state = 0;
    bool bad_code = false, bad_restart = false;
};

// It may store the coefficients only once the walk is known to be right.
template <bool STORES>
__device__ inline Walk walk_span(const JpegJob& job, const Codes& codes, Reader reader, u32 state, Tally tally) {
    s16* coefficients = STORES ? job.coefficients_of(tally.units) : nullptr;
    const u32 luma_blocks = job.luma_blocks(), blocks = job.blocks_a_unit();
    u32 block = state >> 6 & 15, coefficient = state & 63;
    bool bad_code = false, bad_restart = false;
    Writer writer;
    reader.refill();
    reader.drop(min(state >> 10, reader.count));
    for (reader.refill(); reader.in_span(); reader.refill()) {
        if (reader.at_marker && block + coefficient == 0 && reader.at_padding()) {
            if (reader.count) {
                reader.drop(reader.count);
                continue;
            }
            bad_restart |= reader.file[reader.next + 1] != FIRST_RESTART + tally.restarts % 8;
            bad_restart |= tally.units != u64(tally.restarts + 1) * job.units_a_restart;
            tally = {tally.units, tally.restarts + 1};
            reader.next += 2, reader.at_marker = false;
            continue;
        }
        const u32 component = block < luma_blocks ? 0 : block - luma_blocks + 1;
        const u32 found = codes.decode(2 * component + (coefficient > 0), reader.bits >> 48);
        const u32 zeros = found >> 12, size = found >> 8 & 15, length = max((found & 255) + size, 1u);
        if (!found || length > reader.count) {
            bad_code = true, block = coefficient = 0;
            reader.drop(min(length, reader.count));
            continue;
        }
        // The values whose first bit is zero are the negative ones.
        const s32 greatest = (1 << size) - 1, stored = u32(reader.bits >> 32) >> (32 - length) & greatest;
        s32 value = 2 * stored < greatest ? stored - greatest : stored;
        reader.drop(length);
        if (coefficient == 0) value = tally.predict(component, value);
        if (coefficients && value) writer.put(coefficients, block * BLOCK_SIZE + coefficient + zeros, value);

        const bool ends_block = coefficient && size == 0 && zeros < 15;
        coefficient = ends_block ? BLOCK_SIZE : coefficient + zeros + 1;
        if (coefficient < BLOCK_SIZE) continue;
        bad_code |= coefficient > BLOCK_SIZE;
        coefficient = 0;
        if (++block < blocks) continue;
        block = 0, ++tally.units;
        if (STORES) coefficients = job.coefficients_of(tally.units);
    }
    writer.flush(true);
    return {tally, (reader.beyond - reader.count) << 10 | block << 6 | coefficient, bad_code, bad_restart};
}

// The tally of all the threads before this one. A restart marker clears the predictions.
__device__ inline Tally tally_before(const Tally& own, u32& units, u32& restarts) {
    __shared__ int4 predictions[THREADS];
    predictions[threadIdx.x] = make_int4(own.luma, own.blue, own.red, own.restarts);
    Tally before = {block_exclusive_sum<THREADS>(own.units, units), block_exclusive_sum<THREADS>(own.restarts, restarts)};
    for (u32 thread = threadIdx.x; thread--;) {
        const int4 other = predictions[thread];
        before.luma += other.x, before.blue += other.y, before.red += other.z;
        if (other.w) break;
    }
    return before;
}

// The place of the first marker that is no restart, or the file's size.
__device__ inline u32 find_end(const JpegJob& job) {
    __shared__ u32 first;
    if (threadIdx.x == 0) first = job.file_size;
    __syncthreads();
    const u8* const file = job.file;
    const u32 start = job.start, size = job.file_size;
#pragma unroll 4
    for (u32 word = start / 4 + threadIdx.x; 4 * word < size; word += THREADS) {
        if (!has_ff_byte(reinterpret_cast<const u32*>(file)[word])) continue;
        for (u32 at = max(4 * word, start); at < min(4 * word + 4, size - 1); ++at)
            if (file[at] == 0xff && file[at + 1] && file[at + 1] / 8 != FIRST_RESTART / 8) atomicMin(&first, at);
    }
    __syncthreads();
    return first;
}

__device__ inline bool decode_scan(const JpegJob& job, const Codes& codes, u32 scan_end) {
    __shared__ u32 end_states[THREADS];
    const u32 span = max((scan_end - job.start) / THREADS + 1, SHORTEST_SPAN);
    const u32 spans = (scan_end - job.start + span - 1) / span, begin = job.start + threadIdx.x * span;
    const bool active = threadIdx.x < spans, follows = active && threadIdx.x;
    const auto reader_of = [&](u32 from, u32 to) { return Reader{job.file, from + (follows && job.file[from - 1] == 0xff), to}; };
    const Reader reader = reader_of(begin, min(begin + span, scan_end));
    Walk walk;
    u32 state = 0, turns = 0;
    // A short walk up to a long span gives its state, and so spares it a whole walk.
    if (follows && span > RUN_UP) state = walk_span<false>(job, codes, reader_of(begin - RUN_UP, begin), 0, {}).end_state;
    for (bool stale = active; __syncthreads_or(stale);) {
        if (++turns > MOST_TURNS) return false;
        if (stale) walk = walk_span<false>(job, codes, reader, state, {});
        end_states[threadIdx.x] = walk.end_state;
        __syncthreads();
        stale = follows && end_states[threadIdx.x - 1] != state;
        if (stale) state = end_states[threadIdx.x - 1];
    }
    u32 units, restarts;
    const Tally before = tally_before(walk.tally, units, restarts);
    const bool ends_in_a_unit = threadIdx.x + 1 == spans && walk.end_state;
    if (__syncthreads_or(walk.bad_code || ends_in_a_unit) || units != job.scan_units) return false;
    if (restarts != (job.units_a_restart ? (units - 1) / job.units_a_restart : 0)) return false;
    // Only now can a restart marker's number and place be judged.
    const u32 first_unit = job.top * job.scan_units_a_row, rows = job.units / job.units_a_row;
    const bool in_window =
        before.units + walk.tally.units >= first_unit && before.units < first_unit + rows * job.scan_units_a_row;
    if (active && (in_window || restarts)) walk = walk_span<true>(job, codes, reader, state, before);
    return !__syncthreads_or(walk.bad_restart);
}

__device__ inline void clear(s16* coefficients, u32 blocks) {
    for (u32 word = threadIdx.x; word < blocks * (BLOCK_SIZE / 8); word += THREADS)
        reinterpret_cast<uint4*>(coefficients)[word] = make_uint4(0, 0, 0, 0);
}

__global__ void __launch_bounds__(THREADS, 2) decode_scans(JpegJob* jobs) {
    __shared__ Codes codes;
    JpegJob& job = jobs[blockIdx.x];
    if (!read_tables(job, codes.tables)) return;
    const u32 scan_end = find_end(job);
    if (scan_end == job.file_size || job.file[scan_end + 1] != END_OF_IMAGE) return;
    for (u32 table = 0; table < 2 * job.components; ++table)
        for (u32 index = threadIdx.x; index < 2 * Codes::HALF; index += THREADS) codes.fill(table, index);
    clear(job.unit_at(0), job.units_in_image * job.blocks_a_unit());
    clear(job.coefficients, (job.units - job.units_in_image) * job.blocks_a_unit());
    const bool whole = decode_scan(job, codes, scan_end);
    if (threadIdx.x == 0) job.whole = whole;
}
