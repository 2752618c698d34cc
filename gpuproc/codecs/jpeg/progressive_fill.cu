// The coefficients of a progressive JPEG. walk_scans has found the scans sound and marked where each block starts in
// each, so the blocks no longer depend on each other: a thread takes one through all the scans, in shared memory.
#include "codecs/jpeg/progressive.cuh"

constexpr u32 THREADS = 128;

__device__ inline void add_band(const HuffmanTable& table, const Scan& scan, Stream stream, u32 mark, s16* block) {
    const u32 last = scan.last;
    const s32 weight = 1 << scan.shift();
    const bool refines = scan.refines();
    u32 at = mark & ~IN_RUN, place = scan.first;
    // Goes to the zero that has so many before it. Each other coefficient on the way gets one more bit.
    const auto refine = [&](u32 zeros) {
        for (; place <= last; ++place) {
            const s32 value = block[place];
            if (!value && !zeros--) return;
            if (value && stream.bit(at++)) block[place] = value + (value < 0 ? -weight : weight);
        }
    };
    for (; !(mark & IN_RUN) && place <= last; ++place) {
        const u32 bits = stream.peek(at), found = search(table, bits >> 16, LONGEST_CODE);
        const u32 length = found & 31, zeros = found >> 12, size = found >> 8 & 15;
        at += length + size;
        if (size == 0 && zeros < 15) {
            at += zeros;
            break;
        }
        if (refines) refine(zeros);
        else place += zeros;
        if (place <= last) block[place] = signed_value(bits << length, size) * weight;
    }
    if (refines) refine(BLOCK_SIZE);
}

__global__ void __launch_bounds__(THREADS) fill_blocks(const __grid_constant__ Batch<JpegJob*> batch) {
    __shared__ s16 blocks[THREADS][BLOCK_SIZE + 2];  // A row is an odd number of banks.
    u32 tile;
    const JpegJob& job = *batch.find(tile);
    // Component after component, so that the threads of a warp meet the same scans.
    const u32 index = tile * THREADS + threadIdx.x, all_luma = job.units * job.luma_blocks();
    if (!job.whole || index >= job.units * job.blocks_a_unit()) return;
    const u32 component = index < all_luma ? 0 : 1 + (index - all_luma) / job.units;
    const u32 across = component ? 1 : job.across, down = component ? 1 : job.down;
    const u32 own = component ? (index - all_luma) % job.units : index;
    const u32 x = own % (job.units_a_row * across), y = own / (job.units_a_row * across);
    const u32 unit = y / down * job.units_a_row + x / across, within = y % down * across + x % across;

    s16* const block = blocks[threadIdx.x];
#pragma unroll
    for (u32 i = 0; i < BLOCK_SIZE; ++i) block[i] = 0;
    const Script& script = script_of(job);
    for (u32 number = 0; number < script.count; ++number) {
        const Scan& scan = script.scans()[number];
        if (!(scan.components >> component & 1)) continue;
        u32 place = y * scan.units_a_row + x;
        if (scan.interleaved()) {
            const u32 earlier = component ? scan.luma_blocks(job) + (component == 2 && scan.components & 2) : within;
            place = unit * scan.blocks_a_unit(job) + earlier;
        } else if (x >= scan.units_a_row || place >= scan.units) {
            continue;  // The block only pads a unit.
        }
        const u32 mark = job.marks[scan.first_mark + place];
        if (scan.first) add_band(scan.table(job, 0), scan, {reinterpret_cast<const u32*>(job.stream)}, mark, block);
        else block[0] |= mark;
    }

    const u32 target = unit * job.blocks_a_unit() + (component ? job.luma_blocks() + component - 1 : within);
    uint4* const words = reinterpret_cast<uint4*>(job.coefficients + u64(target) * BLOCK_SIZE);
    const auto pair = [&](u32 i) { return u16(block[i]) | u32(u16(block[i + 1])) << 16; };
#pragma unroll
    for (u32 i = 0; i < BLOCK_SIZE; i += 8) words[i / 8] = make_uint4(pair(i), pair(i + 2), pair(i + 4), pair(i + 6));
}
