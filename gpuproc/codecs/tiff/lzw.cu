// Expands each LZW segment (TIFF 6.0, section 13) with a block of threads, all the codes between two Clears at once.
//
// A code's width depends only on how many came since the Clear, so each is read where it must lie. No table is
// built: entry 258 + j is the string of code j, and then the first byte of the string of code j + 1. Pointer
// jumping along those links gives every string's length and first byte, a prefix sum gives its place, and a
// thread writes it backwards by following the links once more.
#include "codecs/tiff/decode.cuh"

constexpr u32 THREADS = 256;
constexpr u32 PER_THREAD = 15;  // Odd, so that neighbours sum from different banks.
constexpr u32 CLEAR = 256, FIRST_ENTRY = 258, NO_CODE = 0xffff;
// So many codes fill the table, and the one after them must be a Clear.
constexpr u32 MOST_CODES = 4096 - FIRST_ENTRY + 1, SLOTS = THREADS * PER_THREAD;
static_assert(SLOTS == MOST_CODES + 1);

// The first codes of 10, 11 and 12 bits. TIFF widens them one code before it has to.
constexpr u32 FIRST_OF_10 = 512 - FIRST_ENTRY, FIRST_OF_11 = 1024 - FIRST_ENTRY, FIRST_OF_12 = 2048 - FIRST_ENTRY;

__device__ inline u32 bits_before(u32 index) {
    const auto past = [&](u32 first) { return max(index, first) - first; };
    return 9 * index + past(FIRST_OF_10) + past(FIRST_OF_11) + past(FIRST_OF_12);
}

struct Shared {
    u16 codes[SLOTS];
    // At first a number of bytes << 16 | the code whose string comes before them. When that is a literal for all,
    // it becomes the string's end << 8 | its first byte. The strings of one table are under 2^23 bytes together.
    u32 strings[SLOTS];
    u32 count;
};

// Every thread holds the same state, and so takes the same way through the methods.
struct Expander {
    Shared& shared;
    const u32* words;
    u32 bit, end_bit;
    u8* target;
    u32 left;

    // As on the host, what follows the last byte that is wanted is not looked at.
    __device__ bool run() {
        if (code_at(0) != CLEAR) return false;
        bit += bits_before(1);
        // A table costs the same however few codes it has, so a stream of tiny tables is faster on the host.
        for (u32 tables_left = 16 + left / 256; tables_left; --tables_left) {
            const u32 count = read_codes();
            if (count == 0) return false;
            measure_strings(count);
            const u32 total = place_strings(count);
            write_strings(count);
            if (total >= left) return true;
            if (code_at(count) != CLEAR) return false;
            bit += bits_before(count + 1), target += total, left -= total;
        }
        return false;
    }

    // The stream's last bit belongs to its end code, so no other code may reach it.
    __device__ u32 code_at(u32 index) const {
        const u32 from = bit + bits_before(index), to = bit + bits_before(index + 1);
        if (to >= end_bit) return NO_CODE;
        const u32 first = __byte_perm(__ldg(words + from / 32), 0, 0x0123);
        const u32 second = __byte_perm(__ldg(words + from / 32 + 1), 0, 0x0123);
        return __funnelshift_l(second, first, from) >> (32 - (to - from));
    }

    // Gives the number of codes before the first that is neither a literal nor an entry that exists by then.
    __device__ u32 read_codes() {
        if (threadIdx.x == 0) shared.count = MOST_CODES;
        __syncthreads();  // This also waits for the last table's strings to be written.
        u32 stop = MOST_CODES;
#pragma unroll 5
        for (u32 turn = 0; turn < PER_THREAD; ++turn) {
            const u32 i = turn * THREADS + threadIdx.x, code = code_at(i);
            shared.codes[i] = code, shared.strings[i] = code;
            if (code >= CLEAR && code - FIRST_ENTRY >= i) stop = min(stop, i);
        }
        if (stop < MOST_CODES) atomicMin(&shared.count, stop);
        __syncthreads();
        return shared.count;
    }

    // Links only lead back, and each round doubles their reach, so there are at most 13 rounds.
    __device__ void measure_strings(u32 count) {
        u32 own[PER_THREAD];
#pragma unroll
        for (u32 turn = 0; turn < PER_THREAD; ++turn) {
            const u32 i = turn * THREADS + threadIdx.x;
            own[turn] = i < count ? shared.strings[i] : 0;
        }
        for (bool linked = true; linked;) {
            u32 links = 0;
#pragma unroll
            for (u32 turn = 0; turn < PER_THREAD; ++turn) {
                // Following a link passes one byte.
                const u32 code = own[turn] & 0xffff;
                if (code >= FIRST_ENTRY) own[turn] += shared.strings[code - FIRST_ENTRY] + (1 << 16) - code;
                links |= own[turn];
            }
            linked = __syncthreads_or(links & 0xff00);
#pragma unroll
            for (u32 turn = 0; turn < PER_THREAD; ++turn) shared.strings[turn * THREADS + threadIdx.x] = own[turn];
            __syncthreads();
        }
    }

    // Gives the bytes of all the strings.
    __device__ u32 place_strings(u32 count) {
        const u32 first = threadIdx.x * PER_THREAD, end = min(first + PER_THREAD, count);
        u32 sum = 0, total;
        for (u32 i = first; i < end; ++i) sum += (shared.strings[i] >> 16) + 1;
        u32 at = block_exclusive_sum<THREADS>(sum, total);
        for (u32 i = first; i < end; ++i) {
            at += (shared.strings[i] >> 16) + 1;
            shared.strings[i] = at << 8 | (shared.strings[i] & 255);
        }
        __syncthreads();
        return total;
    }

    __device__ void write_strings(u32 count) const {
        for (u32 i = threadIdx.x; i < count; i += THREADS) {
            if (i && shared.strings[i - 1] >> 8 >= left) return;
            u32 at = (shared.strings[i] >> 8) - 1, code = shared.codes[i];
            for (; code >= FIRST_ENTRY; code = shared.codes[code - FIRST_ENTRY], --at)
                if (at < left) target[at] = shared.strings[code - FIRST_ENTRY + 1];
            target[at] = code;
        }
    }
};

__global__ void __launch_bounds__(THREADS, 4) tiff_lzw(TiffJob* jobs, u32 count) {
    __shared__ Shared shared;
    const Segment segment(jobs, count);
    const u32 skew = segment.skew();
    const u32* const words = reinterpret_cast<const u32*>(segment.source - skew);
    Expander expander = {shared, words, 8 * skew, 8 * (skew + segment.source_size), segment.target, segment.size};
    segment.reject_unless(expander.run());
}
