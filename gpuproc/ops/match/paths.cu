// The three passes over the volume of pixels and disparities: the costs, the paths and the choice.
//
// Memory limits them, so a cost is a byte and a path's sum half a byte. A thread has CHUNK disparities in
// eight registers: register j holds j in its low half and j + 8 in its high half. So the neighbours of a
// register's two disparities are the registers beside it. In memory, word k has the bytes of registers 2k and 2k + 1.
#include "ops/match/match.cuh"

constexpr u32 BOTH = 0x00010001;
// The cost of the disparities that pad the last chunk. No path takes one.
constexpr u32 NEVER = 255;

// If it `is_padding`, every value is NEVER.
__device__ inline void unpack(uint4 bytes, u32 (&pairs)[8], bool is_padding = false) {
    const u32 words[] = {bytes.x, bytes.y, bytes.z, bytes.w};
    const u32 even = is_padding ? 0x5454 : 0x5250, odd = is_padding ? 0x5454 : 0x5351;
#pragma unroll
    for (s32 j = 0; j < 8; ++j) pairs[j] = __byte_perm(words[j / 2], NEVER, j % 2 ? odd : even);
}

// Takes the high byte of each half.
__device__ inline uint4 pack_high(const u32 (&pairs)[8]) {
    const auto word = [&](s32 k) { return __byte_perm(pairs[2 * k], pairs[2 * k + 1], 0x7351); };
    return {word(0), word(1), word(2), word(3)};
}

// The threads that share a pixel. Those past the last chunk only take part in the shuffles.
struct Group {
    s32 lanes, lane;
    u32 number;

    __device__ Group(const Job& job, u32 tile) {
        const u32 thread = tile * THREADS + threadIdx.x;
        lanes = 1 << job.lane_bits(), lane = thread & (lanes - 1), number = thread >> job.lane_bits();
    }

    // The least of all the disparities, in both halves.
    __device__ u32 least(const u32 (&pairs)[8]) const {
        u32 found = pairs[0];
#pragma unroll
        for (s32 j = 1; j < 8; ++j) found = __vminu2(found, pairs[j]);
        found = __vminu2(found, __byte_perm(found, 0, 0x1032));
        const auto meet = [&](s32 step) { found = min(found, __shfl_xor_sync(ALL_LANES, found, step & (lanes - 1))); };
        meet(1), meet(2), meet(4);
        if (lanes > 8) meet(8), meet(16);
        return found;
    }

    // What registers -1 and 8 would hold. Past the ends of the search it is `missing`.
    __device__ u32 before(const u32 (&pairs)[8], u32 missing) const {
        const u32 theirs = __shfl_up_sync(ALL_LANES, pairs[7], 1);
        return __byte_perm(lane ? theirs : missing, pairs[7], 0x5432);
    }

    __device__ u32 after(const u32 (&pairs)[8], u32 missing) const {
        const u32 theirs = __shfl_down_sync(ALL_LANES, pairs[0], 1);
        return __byte_perm(pairs[0], lane + 1 < lanes ? theirs : missing, 0x5432);
    }
};

// A thread takes one chunk of four pixels, which need 19 words of the right view.
__global__ void __launch_bounds__(THREADS) find_costs(const __grid_constant__ Batch<Job> batch) {
    u32 tile;
    const Job& job = batch.find(tile);
    const u32 chunks = job.chunks(), thread = tile * THREADS + threadIdx.x, chunk = thread % chunks;
    const s32 pixel = thread / chunks * 4, row = u32(pixel) / job.pitch, x = pixel - row * job.pitch;
    if (row >= job.rows || x >= job.width()) return;
    const s32 start = (job.first_row + row) * job.pitch, other = x - job.least - chunk * CHUNK;
    const uint4 words = *reinterpret_cast<const uint4*>(job.left() + start + x);
    const uint4 masks = *reinterpret_cast<const uint4*>(job.masks() + start + x);
    const ushort4 weights = *reinterpret_cast<const ushort4*>(job.weights() + start + x);
    const u32 left[] = {words.x, words.y, words.z, words.w}, mask[] = {masks.x, masks.y, masks.z, masks.w};
    const u32 weight[] = {weights.x, weights.y, weights.z, weights.w};
    u32 right[CHUNK + 4];
#pragma unroll
    for (s32 i = 0; i < CHUNK + 4; i += 4) {
        const s32 column = min(max(other - CHUNK + i, -job.right_shift()), job.pitch - 4 - job.right_shift());
        const uint4 four = *reinterpret_cast<const uint4*>(job.right() + start + column);
        right[i] = four.x, right[i + 1] = four.y, right[i + 2] = four.z, right[i + 3] = four.w;
    }
    const s32 wanted = job.count - chunk * CHUNK;
    const bool is_plain = wanted >= CHUNK && other >= CHUNK - 1 && other + 3 < job.width();
#pragma unroll
    for (s32 p = 0; p < 4; ++p) {
        const auto differing = [&](s32 j) { return u32(__popc((left[p] ^ right[CHUNK + p - j]) & mask[p])); };
        u32 pairs[8];
#pragma unroll
        for (s32 j = 0; j < 8; ++j)
            pairs[j] = __vminu2((differing(j) + (differing(j + 8) << 16)) * weight[p] + 128 * BOTH, (MOST_COST << 8) * BOTH);
        if (!is_plain) {
            const auto settled = [&](s32 j, u32 cost) {
                return j >= wanted ? NEVER << 8 : u32(other + p - j) < u32(job.width()) ? cost : OUTSIDE_COST << 8;
            };
#pragma unroll
            for (s32 j = 0; j < 8; ++j) pairs[j] = __byte_perm(settled(j, pairs[j]), settled(j + 8, pairs[j] >> 16), 0x5410);
        }
        job.costs()[u32(pixel + p) * chunks + chunk] = pack_high(pairs);
    }
}

// Follows a line of a path through a band. A diagonal line leaves one side of the image and starts anew at the
// other, so all the lines that go down are in the same row at about the same time, and share its costs in the cache.
struct Cursor {
    s32 x, dx, width, advance;
    u32 pixel;

    __device__ u32 next() {
        const u32 current = pixel;
        x += dx;
        const s32 back = x < 0 ? -width : x == width ? width : 0;
        x -= back, pixel += advance - back;
        return current;
    }
};

// In this form it is one instruction.
template <class T>
__device__ inline T* of_pixel(T* volume, u32 pixel, u32 chunks) {
    return reinterpret_cast<T*>(reinterpret_cast<u64>(volume) + u64(pixel) * u32(chunks * sizeof(T)));
}

// How many pixels ahead of its work a thread reads.
constexpr s32 AHEAD = 4;

// A group for each line. The rows come first, since they take longest. With `only_up`, only the paths that go up run.
__global__ void __launch_bounds__(THREADS) follow_paths(const __grid_constant__ Batch<Job> batch, s32 only_up) {
    u32 tile;
    const Job& job = batch.find(tile);
    const s32 width = job.width(), chunks = job.chunks(), halves = job.paths / 2 - 1;
    const u32 row_tiles = only_up ? 0 : 2 * (((job.rows << job.lane_bits()) + THREADS - 1) / THREADS);
    s32 path = tile % 2;
    if (tile < row_tiles) {
        tile /= 2;
    } else {
        const u32 others = only_up ? halves : 2 * halves, which = (tile - row_tiles) % others;
        path = only_up ? 3 + 2 * which : 2 + which, tile = (tile - row_tiles) / others;
    }
    const Group group(job, tile);
    const Direction step = direction_of(path);
    // Threads with no work repeat another's reads, since a read under a condition could not run ahead.
    const s32 lines = step.dy ? width : job.rows, steps = step.dy ? job.rows : width;
    const s32 line = min(s32(group.number), lines - 1), chunk = min(group.lane, chunks - 1);
    const bool is_active = group.number < lines && group.lane < chunks;

    const s32 row = !step.dy ? line : step.dy > 0 ? 0 : job.rows - 1;
    const s32 turned = (line + step.dx * step.dy * ((job.first_row + row) % width) + width) % width;
    const s32 x = step.dy ? turned : step.dx > 0 ? 0 : width - 1;
    Cursor cursor{x, step.dx, width, step.dy * job.pitch + step.dx, u32(row * job.pitch + x)};
    const uint4* costs = job.costs() + chunk;
    const u8* penalties = job.penalties(path) + job.first_row * job.pitch;
    uint2* sums = job.sums(path) + chunk;

    u32 values[8];
    const bool has_state = is_active && step.dy && job.down_states;
    uint4* state = (step.dy > 0 ? job.down_states : job.up_states) + ((path / 2 - 1) * width + line) * chunks + group.lane;
    // The state that the band below has left follows this band's.
    unpack(has_state ? state[step.dy > 0 ? 0 : halves * width * chunks] : uint4{}, values, !has_state);
    u32 floor = group.least(values);

    uint4 next_costs[AHEAD];
    u32 next_pixels[AHEAD], next_penalties[AHEAD];
    const auto fetch = [&](s32 slot) {
        const u32 pixel = next_pixels[slot] = min(cursor.next(), u32(job.rows * job.pitch - 1));
        next_costs[slot] = __ldg(of_pixel(costs, pixel, chunks)), next_penalties[slot] = __ldg(penalties + pixel);
    };
#pragma unroll
    for (s32 slot = 0; slot < AHEAD; ++slot) fetch(slot);

    const u32 p1 = (step.dy ? P1_BETWEEN_ROWS : P1_IN_ROW) * BOTH;
    const auto advance = [&](s32 slot) {
        u32 cost[8], rises[8];
        unpack(next_costs[slot], cost, !is_active);
        const u32 pixel = next_pixels[slot], jump = floor + next_penalties[slot] * BOTH;
        fetch(slot);
        const u32 before = group.before(values, NEVER * BOTH), after = group.after(values, NEVER * BOTH);
        // The half that rounds a sum stays in the values, since only their differences count.
        const u32 base = floor - (BOTH << (SUM_SHIFT - 1));
#pragma unroll
        for (s32 j = 0; j < 8; ++j) {
            const u32 beside = __vminu2(j ? values[j - 1] : before, j < 7 ? values[j + 1] : after) + p1;
            rises[j] = __vminu2(__vminu2(values[j], beside), jump) - base;
        }
#pragma unroll
        for (s32 j = 0; j < 8; ++j) values[j] = rises[j] + cost[j], rises[j] &= (15 << SUM_SHIFT) * BOTH;
        floor = group.least(values);
        // The low halves of the bytes are in the order of one word of costs, and the high halves of the next.
        const auto nibbles = [&](s32 j) { return (rises[j] >> SUM_SHIFT) + rises[j + 2] * 2 + rises[j + 1] * 32 + rises[j + 3] * 512; };
        const uint2 packed = {nibbles(0), nibbles(4)};
        if (is_active) __stcs(of_pixel(sums, pixel, chunks), packed);
    };
    s32 index = 0;
    for (; index + AHEAD <= steps; index += AHEAD)
#pragma unroll
        for (s32 slot = 0; slot < AHEAD; ++slot) advance(slot);
#pragma unroll
    for (s32 slot = 0; slot < AHEAD - 1; ++slot)
        if (index + slot < steps) advance(slot);

    if (!has_state) return;
#pragma unroll
    for (s32 j = 0; j < 8; ++j) values[j] = __vminu2(values[j], NEVER * BOTH) << 8;
    *state = pack_high(values);
}

constexpr s32 SEGMENT = 64;
constexpr u32 NO_CHOICE = 0xffff;

// A group walks along a segment of a row. The right view's best choices move with it, one disparity up for
// each pixel, so that each of the right view's pixels meets all its candidates in registers.
template <s32 PATHS>
__global__ void __launch_bounds__(THREADS) choose(const __grid_constant__ Batch<Job> batch) {
    u32 tile;
    const Job& job = batch.find(tile);
    const Group group(job, tile);
    const s32 width = job.width(), chunks = job.chunks(), segments = (width + SEGMENT - 1) / SEGMENT;
    const s32 row = group.number / segments, first = group.number % segments * SEGMENT, lowest = group.lane * CHUNK;
    const s32 end = row < job.rows ? min(first + SEGMENT, width) : 0, start = (job.first_row + row) * job.pitch;
    const auto offer = [&](s32 x, s32 index, u32 key) {
        const s32 other = x - job.least - index;
        if (key != NO_CHOICE && u32(other) < u32(width)) atomicMin(job.chosen_right() + start + other, key);
    };
    u32 indices[8], best_right[8];
#pragma unroll
    for (s32 j = 0; j < 8; ++j) {
        const auto index = [&](s32 i) { return i < job.count ? u32(i) : NO_CHOICE; };
        indices[j] = index(lowest + j) | index(lowest + j + 8) << 16, best_right[j] = NO_CHOICE * BOTH;
    }

    uint4 costs = {};
    uint2 sums[PATHS] = {};
    const auto fetch = [&](s32 x) {
        if (x >= end || group.lane >= chunks) return;
        const u32 cell = u32(row * job.pitch + x) * chunks + group.lane;
        costs = __ldcs(job.costs() + cell);
#pragma unroll
        for (s32 path = 0; path < PATHS; ++path) sums[path] = __ldg(job.sums(path) + cell);
    };
    fetch(first);
    for (s32 x = first; x < first + SEGMENT; ++x) {
        const auto scaled = [](u32 word) { return word >> SUM_SHIFT & 0x07070707; };
        uint4 totals = {scaled(costs.x), scaled(costs.y), scaled(costs.z), scaled(costs.w)};
#pragma unroll
        for (s32 path = 0; path < PATHS; ++path) {
            totals.x += sums[path].x & 0x0f0f0f0f, totals.y += sums[path].x >> 4 & 0x0f0f0f0f;
            totals.z += sums[path].y & 0x0f0f0f0f, totals.w += sums[path].y >> 4 & 0x0f0f0f0f;
        }
        fetch(x + 1);
        u32 keys[8];
        unpack(totals, keys);
#pragma unroll
        for (s32 j = 0; j < 8; ++j) keys[j] = x < end ? keys[j] << INDEX_BITS | indices[j] : NO_CHOICE * BOTH;
        const u32 best = group.least(keys);
        if (group.lane == 0 && x < end) job.chosen()[start + x] = best;

        if (group.lane == group.lanes - 1) offer(x - 1, lowest + CHUNK - 1, best_right[7] >> 16);
        const u32 before = group.before(best_right, NO_CHOICE * BOTH);
#pragma unroll
        for (s32 j = 7; j >= 0; --j) best_right[j] = __vminu2(j ? best_right[j - 1] : before, keys[j]);
    }
#pragma unroll
    for (s32 j = 0; j < CHUNK; ++j) offer(first + SEGMENT - 1, lowest + j, best_right[j % 8] >> j / 8 * 16 & 0xffff);
}
