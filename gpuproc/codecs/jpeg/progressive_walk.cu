// Finds where each block starts in each scan of a progressive JPEG, and checks that the scans hold exactly their blocks.
//
// A refining scan cannot be entered at a guess, since the bits between its codes depend on which coefficients are not
// zero yet. So one thread walks each scan, and does the least it can: it skips the values, and keeps only a mask of each
// block's non-zero coefficients. Its warp first turns the masks of 32 blocks into tables, so that a code costs two
// look-ups in shared memory. A file's scans run side by side, a warp each, every one 32 blocks behind the one before.
#include "codecs/jpeg/progressive.cuh"

constexpr u32 WARPS = 10, THREADS = WARPS * WARP;  // libjpeg writes ten scans.
constexpr u32 AC_BITS = 9, DC_BITS = 7;

// A step is what an AC code does: `bits to skip << 8 | NEW if it makes a coefficient | zeros to pass`.
// ENDS marks a code that ends the band. UNKNOWN is for one that is too long for the table, or wrong.
constexpr u32 NEW = 16, ENDS = 64 << 8, UNKNOWN = 128 << 8;
constexpr u32 LONGEST_RUN = 16, NO_SUCH_ZERO = 255;

// A warp's shared memory.
struct Desk {
    u16 fast[1 << AC_BITS];
    // For each zero in a block's band, the non-zero coefficients before it. A row is an odd number of banks.
    u8 before_zero[WARP][BLOCK_SIZE + LONGEST_RUN + 4];
    u8 non_zero[WARP];
};

// A walk is judged after each unit, and a unit takes under THREADS bytes: so many zeros follow the stream.
__device__ inline void unstuff(const JpegJob& job) {
    const u8* const file = job.file;
    u8* const stream = job.stream;
    const u32 start = job.start, end = script_of(job).end;
    u32 written = 0;
    for (u32 base = start / 16 * 16; base < end; base += 16 * THREADS) {
        const u32 first = base + 16 * threadIdx.x;
        const uint4 loaded = first < end ? *reinterpret_cast<const uint4*>(file + first) : uint4{};
        const u32 words[4] = {loaded.x, loaded.y, loaded.z, loaded.w};
        u32 kept = 0, total;
        if (first < end) {
            u32 previous = first > start ? file[first - 1] : 0;
#pragma unroll
            for (u32 i = 0; i < 16; ++i) {
                const u32 byte = words[i / 4] >> i % 4 * 8 & 255;
                kept |= u32(first + i >= start && first + i < end && (byte || previous != 0xff)) << i;
                previous = byte;
            }
        }
        u32 to = written + block_exclusive_sum<THREADS, u32>(__popc(kept), total);
#pragma unroll
        for (u32 i = 0; i < 16; ++i)
            if (kept >> i & 1) stream[to++ ^ 3] = words[i / 4] >> i % 4 * 8;
        written += total;
    }
    stream[(written + threadIdx.x) ^ 3] = 0;
}

__device__ inline u32 step_of(u32 found, const Scan& scan) {
    const u32 length = found & 255, zeros = found >> 12, size = found >> 8 & 15;
    if (!found || size > (scan.refines() ? 1 : 15 - scan.shift())) return UNKNOWN;
    return (length + size) << 8 | (size ? NEW : zeros < 15 ? ENDS : 0) | zeros;
}

__device__ inline void prepare_codes(const JpegJob& job, const Scan& scan, Desk& desk) {
    const u32 lane = threadIdx.x % WARP;
    if (scan.first) {
        const HuffmanTable& table = scan.table(job, 0);
        for (u32 i = lane; i < 1 << AC_BITS; i += WARP)
            desk.fast[i] = step_of(search(table, i << (LONGEST_CODE - AC_BITS), AC_BITS), scan);
    } else if (!scan.refines()) {
        for (u32 i = lane; i < __popc(scan.components) << DC_BITS; i += WARP)
            desk.fast[i] = search(scan.table(job, i >> DC_BITS), i % (1 << DC_BITS) << (LONGEST_CODE - DC_BITS), DC_BITS);
    }
}

__device__ inline void tabulate_zeros(u64 mask, const Scan& scan, Desk& desk) {
    const u32 lane = threadIdx.x % WARP, band = scan.last - scan.first + 1;
    u8* const row = desk.before_zero[lane];
    u32 non_zero = 0;
    mask >>= scan.first;
#pragma unroll 4
    for (u32 i = 0; i < band; ++i, mask >>= 1) {
        row[i - non_zero] = non_zero;
        non_zero += mask & 1;
    }
#pragma unroll
    for (u32 i = 0; i < LONGEST_RUN; ++i) row[band - non_zero + i] = NO_SUCH_ZERO;
    desk.non_zero[lane] = non_zero;
}

// A place in a block's band: the bit, and the zero and non-zero coefficients that are behind.
struct Cursor {
    u32 at, zeros = 0, non_zero = 0;

    __device__ u32 passed() const { return zeros + non_zero; }

    // Gives the bits that it took: each non-zero coefficient on the way has one.
    template <bool REFINES>
    __device__ u32 take(u32 step, const u8* before_zero, u64& made) {
        zeros += step & 15;
        const u32 now = REFINES ? before_zero[zeros] : 0, bits = (step >> 8) + now - non_zero;
        made |= u64(step / NEW & 1) << (zeros + now) % BLOCK_SIZE;
        at += bits, non_zero = now, ++zeros;
        return bits;
    }
};

// One thread's way through a scan.
struct Walk {
    Stream stream;
    const u32* stops;
    u32* marks;
    u32 at, stop;  // In bits.
    u32 until_stop, units_left, units_a_restart;
    u32 run = 0;  // The blocks to come that have no codes.
    s32 first_prediction = 0, second_prediction = 0, third_prediction = 0;
    bool bad = false;

    __device__ void begin_interval(u32 bit) {
        at = bit, stop = *stops++ * 8;
        until_stop = min(units_left, units_a_restart), units_left -= until_stop;
        first_prediction = second_prediction = third_prediction = 0;
    }

    __device__ void end_unit() {
        bad |= at > stop;
        if (--until_stop) return;
        bad |= stop - at >= 8 || run;
        if (units_left) begin_interval(stop + 16);
    }

    // `which` counts the components of the scan.
    __device__ s32 dc_value(const JpegJob& job, const Scan& scan, const Scan& stored, const Desk& desk, u32 which) {
        const u32 bits = stream.peek(at);
        u32 found = desk.fast[which << DC_BITS | bits >> (32 - DC_BITS)];
        if (!found) found = search(stored.table(job, which), bits >> 16, LONGEST_CODE);
        const u32 length = found & 31, size = found >> 8 & 15;
        const s32 difference = signed_value(bits << length, size);
        first_prediction += which == 0 ? difference : 0;
        second_prediction += which == 1 ? difference : 0;
        third_prediction += which == 2 ? difference : 0;
        const s32 value = which == 0 ? first_prediction : which == 1 ? second_prediction : third_prediction;
        bad |= !found || abs(value) >> (15 - scan.shift());
        at += length + size;
        return value;
    }

    __device__ void dc_units(const JpegJob& job, const Scan& scan, const Scan& stored, const Desk& desk, u32 count) {
        const u32 luma = scan.luma_blocks(job), blocks = scan.blocks_a_unit(job), more_luma = max(luma, 1u) - 1;
        for (u32 unit = 0; unit < count && !bad; ++unit) {
            for (u32 block = 0; block < blocks; ++block) {
                const u32 value = scan.refines() ? stream.bit(at++) : dc_value(job, scan, stored, desk, block - min(block, more_luma));
                *marks++ = value << scan.shift();
            }
            end_unit();
        }
    }

    // Gives the coefficients that are no longer zero, from the band's first on.
    template <bool REFINES>
    __device__ u64 ac_block(const HuffmanTable& table, const Scan& scan, const Desk& desk, u32 block) {
        const u8* const before_zero = desk.before_zero[block];
        const u32 band = scan.last - scan.first + 1, non_zero = REFINES ? desk.non_zero[block] : 0;
        *marks++ = at | (run ? IN_RUN : 0);
        if (run) {
            --run, at += non_zero;
            return 0;
        }
        Cursor cursor = {at};
        u64 made = 0;
        do {
            Cursor earlier;
            u32 bits = stream.peek(cursor.at), here, step, taken;
            // The usual codes, with one branch each. The next bits are fetched while the tables are read.
            do {
                const u32* const words = stream.words + cursor.at / 32;
                const u32 following = __funnelshift_l(words[2], words[1], cursor.at);
                earlier = cursor, here = __funnelshift_l(words[1], words[0], cursor.at);
                step = desk.fast[bits >> (32 - AC_BITS)];
                taken = cursor.take<REFINES>(step, before_zero, made);
                bits = __funnelshift_l(following, here, taken);
            } while ((taken < 32) & (cursor.passed() < band));
            if (step == UNKNOWN) {
                step = step_of(search(table, here >> 16, LONGEST_CODE), scan);
                bad |= step == UNKNOWN;
                if (bad) return 0;
                cursor = earlier;
                cursor.take<REFINES>(step, before_zero, made);
            }
            if (step & ENDS) {
                const u32 length = step >> 8 & 31, size = step & 15;
                run = (1 << size) - 1 + leading(here << length, size);
                at = earlier.at + length + size + non_zero - earlier.non_zero;
                return made;
            }
        } while (cursor.passed() < band);
        bad |= cursor.passed() > band;
        at = cursor.at;
        return made;
    }

    // After the last bit nobody asks for the masks, and that scan is the longest.
    template <bool REFINES, bool KEEPS_MASKS>
    __device__ void ac_blocks(const HuffmanTable& table, const Scan& scan, const Desk& desk, u64* masks, u32 count) {
        for (u32 block = 0; block < count && !bad; ++block) {
            const u64 made = ac_block<REFINES>(table, scan, desk, block);
            // A scan of another band may be at the same block.
            if (KEEPS_MASKS && made) atomicOr(masks + block, made << scan.first);
            end_unit();
        }
    }
};

// Up to WARPS scans. Every thread must call it, and all get the same answer.
__device__ inline bool walk_together(const JpegJob& job, const Scan* scans, u32 count, Desk& desk) {
    const u32 warp = threadIdx.x / WARP, lane = threadIdx.x % WARP;
    const Scan& stored = scans[min(warp, count - 1)];
    const Scan scan = stored;  // In registers, so its tables cannot be picked by a variable.
    const u32 units = warp < count ? scan.units : 0, rounds = (job.units * job.luma_blocks() + WARP - 1) / WARP;
    // No scan waits for a DC scan, so its work is spread over all the rounds.
    const u32 units_a_round = scan.first ? WARP : (units + rounds - 1) / rounds;
    // The masks lie where the coefficients will, component after component.
    const u32 component = __ffs(scan.components) - 1;
    u64* const masks = reinterpret_cast<u64*>(job.coefficients) + (component ? job.units * (job.luma_blocks() + component - 1) : 0);
    const HuffmanTable& table = scan.table(job, 0);
    if (units) prepare_codes(job, stored, desk);
    __syncwarp();

    Walk walk = {{reinterpret_cast<const u32*>(job.stream)}, script_of(job).stops() + scan.first_stop, job.marks + scan.first_mark};
    walk.units_left = units, walk.units_a_restart = scan.units_a_restart;
    walk.begin_interval(scan.start * 8);
    for (u32 round = 0, done = 0; round < rounds + count - 1; ++round) {
        const u32 some = round < warp ? 0 : min(units - done, units_a_round);
        if (some && scan.first && scan.refines()) {
            if (lane < some) tabulate_zeros(__ldcg(masks + done + lane), scan, desk);
            __syncwarp();
        }
        if (some && lane == 0) {
            if (!scan.first) walk.dc_units(job, scan, stored, desk, some);
            else if (!scan.refines()) walk.ac_blocks<false, true>(table, scan, desk, masks + done, some);
            else if (scan.shift()) walk.ac_blocks<true, true>(table, scan, desk, masks + done, some);
            else walk.ac_blocks<true, false>(table, scan, desk, masks + done, some);
        }
        done += some;
        if (__syncthreads_or(walk.bad)) return false;
    }
    return true;
}

__global__ void __launch_bounds__(THREADS, 3) walk_scans(JpegJob* jobs) {
    __shared__ Desk desks[WARPS];
    JpegJob& job = jobs[blockIdx.x];
    const Script& script = script_of(job);
    unstuff(job);
    u64* const masks = reinterpret_cast<u64*>(job.coefficients);
    for (u32 block = threadIdx.x; block < job.units * job.blocks_a_unit(); block += THREADS) masks[block] = 0;
    __syncthreads();
    for (u32 first = 0; first < script.count; first += WARPS)
        if (!walk_together(job, script.scans() + first, min(script.count - first, WARPS), desks[threadIdx.x / WARP])) return;
    if (threadIdx.x == 0) job.whole = 1;
}
