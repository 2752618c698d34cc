// Checks that a JPEG scan holds exactly the blocks that its header promises. nvJPEG does not: it reports success
// on a file cut in half, and paints the rest with rubbish.
//
// Each thread of a block walks the Huffman codes of one span of the scan, from a guessed state. A walk that starts
// wrong soon falls into step, so each starts again where its neighbour ended, until no start changes.
#include "cuda/common.cuh"

constexpr u32 THREADS = 512, SHORTEST_SPAN = 256, MOST_TURNS = 64;
constexpr u32 TABLES = 6, FAST_BITS = 10, LONGEST_CODE = 16;
constexpr u32 FIRST_RESTART = 0xd0, END_OF_IMAGE = 0xd9;

// As in a DHT segment. The host has seen to it that the codes fit their lengths.
struct HuffmanTable {
    u8 counts[LONGEST_CODE], symbols[256];
};

struct ScanJob {
    const u8* file;
    u32 file_size, start;
    u32 units, units_a_restart;  // Minimum coded units; 0 if there are no restart markers.
    u32 luma_blocks, blocks;     // In a unit. Each block after the luma ones is a component of its own.
    u32 whole;                   // The verdict.
    HuffmanTable tables[TABLES];  // For each component, DC and then AC.
};

// `symbol << 8 | length` for the code at the top of 16 bits, or 0.
__device__ inline u32 search(const HuffmanTable& table, u32 bits, u32 longest) {
    for (u32 length = 1, first = 0, passed = 0; length <= longest; ++length) {
        const u32 rank = (bits >> (LONGEST_CODE - length)) - first, count = table.counts[length - 1];
        if (rank < count) return table.symbols[passed + rank] << 8 | length;
        passed += count, first = (first + count) * 2;
    }
    return 0;
}

struct Codes {
    HuffmanTable tables[TABLES];
    u16 fast[TABLES][1 << FAST_BITS];

    __device__ u32 decode(u32 table, u32 bits) const {
        const u32 found = fast[table][bits >> (LONGEST_CODE - FAST_BITS)];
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

// A state is `bits into the span << 10 | block << 6 | coefficient`; 0 is the start of a unit.
struct Walk {
    u32 units, restarts;
    u32 end_state = 0;
    bool bad_code = false, bad_restart = false;
};

__device__ inline Walk walk_span(const ScanJob& job, const Codes& codes, Reader reader, u32 state, Walk walk) {
    const u32 luma_blocks = job.luma_blocks, blocks = job.blocks;
    u32 block = state >> 6 & 15, coefficient = state & 63;
    reader.refill();
    reader.drop(min(state >> 10, reader.count));
    for (; reader.in_span(); reader.refill()) {
        if (reader.at_marker && block + coefficient == 0 && reader.at_padding()) {
            if (reader.count) {
                reader.drop(reader.count);
                continue;
            }
            walk.bad_restart |= reader.file[reader.next + 1] != FIRST_RESTART + walk.restarts % 8;
            walk.bad_restart |= walk.units != u64(++walk.restarts) * job.units_a_restart;
            reader.next += 2, reader.at_marker = false;
            continue;
        }
        const u32 component = block < luma_blocks ? 0 : block - luma_blocks + 1;
        const u32 found = codes.decode(2 * component + (coefficient > 0), reader.bits >> 48);
        const u32 zeros = found >> 12, size = found >> 8 & 15, length = max((found & 255) + size, 1u);
        if (!found || length > reader.count) {
            walk.bad_code = true, block = coefficient = 0;
            reader.drop(min(length, reader.count));
            continue;
        }
        reader.drop(length);
        const bool ends_block = coefficient && size == 0 && zeros < 15;
        coefficient = ends_block ? 64 : coefficient + zeros + 1;
        if (coefficient < 64) continue;
        walk.bad_code |= coefficient > 64;
        coefficient = 0;
        if (++block == blocks) block = 0, ++walk.units;
    }
    walk.end_state = (reader.beyond - reader.count) << 10 | block << 6 | coefficient;
    return walk;
}

// The place of the first marker that is no restart, or the file's size.
__device__ inline u32 find_end(const ScanJob& job) {
    __shared__ u32 first;
    if (threadIdx.x == 0) first = job.file_size;
    __syncthreads();
    for (u32 at = job.start + threadIdx.x, size = job.file_size; at + 1 < size; at += THREADS) {
        if (job.file[at] == 0xff && job.file[at + 1] && job.file[at + 1] / 8 != FIRST_RESTART / 8) {
            atomicMin(&first, at);
            break;
        }
    }
    __syncthreads();
    return first;
}

__device__ inline bool is_whole(const ScanJob& job, const Codes& codes, u32 scan_end) {
    __shared__ u32 end_states[THREADS];
    const u32 span = max((scan_end - job.start) / THREADS + 1, SHORTEST_SPAN);
    const u32 spans = (scan_end - job.start + span - 1) / span, begin = job.start + threadIdx.x * span;
    const bool active = threadIdx.x < spans, splits_pair = active && threadIdx.x && job.file[begin - 1] == 0xff;
    const Reader reader = {job.file, begin + splits_pair, min(begin + span, scan_end)};
    Walk walk = {0, 0};
    u32 state = 0, turns = 0;
    for (bool stale = active; __syncthreads_or(stale);) {
        if (++turns > MOST_TURNS) return false;
        if (stale) walk = walk_span(job, codes, reader, state, {0, 0});
        end_states[threadIdx.x] = walk.end_state;
        __syncthreads();
        stale = active && threadIdx.x && end_states[threadIdx.x - 1] != state;
        if (stale) state = end_states[threadIdx.x - 1];
    }
    u32 units, restarts;
    const u32 units_before = block_exclusive_sum<THREADS>(walk.units, units);
    const u32 restarts_before = block_exclusive_sum<THREADS>(walk.restarts, restarts);
    // Only now can a restart marker's number and place be judged.
    if (walk.restarts) walk = walk_span(job, codes, reader, state, {units_before, restarts_before});
    const bool ends_in_a_unit = threadIdx.x + 1 == spans && walk.end_state;
    if (__syncthreads_or(walk.bad_code || walk.bad_restart || ends_in_a_unit)) return false;
    return units == job.units && restarts == (job.units_a_restart ? (units - 1) / job.units_a_restart : 0);
}

__global__ void __launch_bounds__(THREADS) check_scans(ScanJob* jobs) {
    __shared__ Codes codes;
    ScanJob& job = jobs[blockIdx.x];
    for (u32 i = threadIdx.x; i < sizeof codes.tables; i += THREADS)
        reinterpret_cast<u8*>(codes.tables)[i] = reinterpret_cast<const u8*>(job.tables)[i];
    const u32 scan_end = find_end(job);
    if (scan_end == job.file_size || job.file[scan_end + 1] != END_OF_IMAGE) return;
    for (u32 i = threadIdx.x; i < TABLES << FAST_BITS; i += THREADS) {
        const u32 table = i >> FAST_BITS, bits = i % (1 << FAST_BITS);
        codes.fast[table][bits] = search(codes.tables[table], bits << (LONGEST_CODE - FAST_BITS), FAST_BITS);
    }
    const bool whole = is_whole(job, codes, scan_end);
    if (threadIdx.x == 0) job.whole = whole;
}
