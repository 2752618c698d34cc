// Reads the tables of a baseline JPEG from the segments before its scan, which spares a worker a fifth of its time.
#pragma once
#include "codecs/jpeg/decode.cuh"

constexpr u32 SOF0 = 0xc0, SOF1 = 0xc1, DHT = 0xc4, SOS = 0xda, DQT = 0xdb, DRI = 0xdd, APP0 = 0xe0, COM = 0xfe;
// One thread walks the segments and their tables. A file with more than this is left to the host.
constexpr u32 MOST_HEADER_STEPS = 1024;

// Places in the file. A table that the file does not define is at 0.
struct Header {
    u32 quantizers[4], huffman[2][4];  // A table's first byte is its class or precision, and its number.
    u32 frame, scan;                   // Where their lists of components start.
    u32 units_a_restart;

    __device__ u32 quantizer_of(const u8* file, u32 component) const { return quantizers[file[frame + 3 * component + 2]]; }

    // The tables are numbered as in `Codes`: for each component, DC and then AC.
    __device__ u32 huffman_of(const u8* file, u32 table) const {
        const u32 both = file[scan + table / 2 * 2 + 1];
        return table % 2 ? huffman[1][both & 15] : huffman[0][both >> 4];
    }
};

__device__ inline u32 big_endian_16(const u8* bytes) { return bytes[0] << 8 | bytes[1]; }

__device__ inline u32 count_symbols(const u8* counts) {
    u32 symbols = 0;
    for (u32 length = 0; length < LONGEST_CODE; ++length) symbols += counts[length];
    return symbols;
}

// Notes the table that starts at `at`, and returns its end. That is past `end` if the table is malformed.
__device__ inline u32 define_table(const u8* file, u32 marker, u32 at, u32 end, Header& header) {
    const u32 kind = file[at] >> 4, number = file[at] & 15;
    if (kind > 1 || number > 3 || at + 1 + LONGEST_CODE > end) return end + 1;
    if (marker == DQT) {
        header.quantizers[number] = at;
        return at + 1 + (BLOCK_SIZE << kind);
    }
    header.huffman[kind][number] = at;
    const u32 symbols = count_symbols(file + at + 1);
    return symbols > 256 ? end + 1 : at + 1 + LONGEST_CODE + symbols;
}

// True if the scan has all the frame's components in their order, and all their coefficients and tables.
__device__ inline bool is_whole_scan(const u8* file, u32 components, const Header& header) {
    const u8 *frame = file + header.frame, *scan = file + header.scan, *band = scan + 2 * components;
    if (!header.frame || scan[-1] != components || band[0] != 0 || band[1] != BLOCK_SIZE - 1 || band[2] != 0) return false;
    for (u32 component = 0; component < components; ++component) {
        const u32 id = frame[3 * component];
        if (component && (id == frame[0] || id == frame[3 * component - 3])) return false;
        if (scan[2 * component] != id || frame[3 * component + 2] > 3 || scan[2 * component + 1] & 0xcc) return false;
        if (!header.quantizer_of(file, component)) return false;
        if (!header.huffman_of(file, 2 * component) || !header.huffman_of(file, 2 * component + 1)) return false;
    }
    return true;
}

// For one thread. It reads nothing from `job.start` on. False for any unusual file.
__device__ inline bool find_tables(const JpegJob& job, Header& header) {
    const u8* const file = job.file;
    header = {};
    for (u32 at = 2, steps = 0; at + 4 <= job.start && steps < MOST_HEADER_STEPS; ++steps) {
        const u32 marker = file[at + 1], body = at + 4, end = at + 2 + big_endian_16(file + at + 2);
        if (file[at] != 0xff || marker == 0xff || marker == 0) {  // Cameras leave padding between segments.
            ++at;
            continue;
        }
        if (end < body || end > job.start) return false;
        if (marker == SOS) {
            header.scan = body + 1;
            return end == job.start && end - body == 4 + 2 * job.components && is_whole_scan(file, job.components, header);
        }
        if (marker == DHT || marker == DQT) {
            for (at = body; at < end && steps < MOST_HEADER_STEPS; ++steps) at = define_table(file, marker, at, end, header);
            if (at != end) return false;
        } else if (marker == DRI && end - body == 2) {
            header.units_a_restart = big_endian_16(file + body);
        } else if ((marker == SOF0 || marker == SOF1) && end - body == 6 + 3 * job.components) {
            header.frame = body + 6;
        } else if (marker / 16 != APP0 / 16 && marker != COM) {
            return false;
        }
        at = end;
    }
    return false;
}

// Like libjpeg, this refuses a code of all ones, and DC symbols past 15.
__device__ inline bool is_valid(const HuffmanTable& table, bool is_dc) {
    u32 space = 0, greatest = 0;
    for (u32 length = 1; length <= LONGEST_CODE; ++length) space += table.counts[length - 1] << (LONGEST_CODE - length);
    for (u32 i = is_dc ? count_symbols(table.counts) : 0; i--;) greatest = max(greatest, u32(table.symbols[i]));
    return space < 1 << LONGEST_CODE && greatest <= 15;
}

// For a whole block. It fills `tables`, and the job's quantizers and restart interval. False for any unusual file.
__device__ inline bool read_tables(JpegJob& job, HuffmanTable* tables) {
    __shared__ Header header;
    if (__syncthreads_or(threadIdx.x == 0 && !find_tables(job, header))) return false;
    const u8* const file = job.file;
    if (threadIdx.x == 0) job.units_a_restart = header.units_a_restart;
    for (u32 i = threadIdx.x; i < job.components * BLOCK_SIZE; i += blockDim.x) {
        const u8* const table = file + header.quantizer_of(file, i / BLOCK_SIZE);
        const u32 place = i % BLOCK_SIZE;
        job.quantizers[i] = table[0] >> 4 ? big_endian_16(table + 1 + 2 * place) : table[1 + place];
    }
    for (u32 i = threadIdx.x; i < 2 * job.components * sizeof(HuffmanTable); i += blockDim.x) {
        const u32 at = header.huffman_of(file, i / sizeof(HuffmanTable)) + 1 + i % sizeof(HuffmanTable);
        reinterpret_cast<u8*>(tables)[i] = at < job.start ? file[at] : 0;
    }
    __syncthreads();
    return !__syncthreads_or(threadIdx.x < 2 * job.components && !is_valid(tables[threadIdx.x], threadIdx.x % 2 == 0));
}
