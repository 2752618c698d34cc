// The measures of a picture. All are whole numbers, and loops.py gives the same.
//
// Three kernels pass over all the pixels, a unit of 16 bytes or grey pixels at a time. The last one has a block for
// each picture, and reads only its small copies and a grid of its pixels.
#include "cuda/common.cuh"
#include "ops/pixels/vector.cuh"

// cuda.py repeats the first three.
constexpr int THREADS = 256, UNIT = 16, UNITS_PER_THREAD = 4, THUMBNAIL = 32, TILE = 16, COLOR_CELLS = 8, CELL_SAMPLES = 16;

enum Alpha : s32 { IGNORED, STRAIGHT, PREMULTIPLIED };

// records.py explains the fields.
struct Record {
    u64 digest, phash, total, detail;
    s32 width, height;
    u32 color, edges;
    u8 levels[4];
    u32 content;
    u8 thumbnail[THUMBNAIL * THUMBNAIL];
    s8 colors[2][COLOR_CELLS * COLOR_CELLS];
};

struct Job {
    Image source, grey;
    Record* record;
};

// Calls `visit(x, y)` for this thread's units of an image whose rows are `length` long.
template <class Visit>
__device__ inline void for_units(s64 length, s32 height, u32 tile, Visit visit) {
    const u32 across = (length + UNIT - 1) / UNIT;
#pragma unroll
    for (int turn = 0; turn < UNITS_PER_THREAD; ++turn) {
        const u32 unit = (tile * UNITS_PER_THREAD + turn) * THREADS + threadIdx.x, y = unit / across;
        if (y < u32(height)) visit(s64(unit - y * across) * UNIT, y);
    }
}

__device__ inline void add_to(u64& total, u64 part) {
    part = warp_sum(part);
    if (threadIdx.x % WARP == 0) atomicAdd(&total, part);
}

// SplitMix64's output function, of a word and its place.
__device__ inline u64 mixed(u64 word, u64 place) {
    u64 z = word + place * 0x9E3779B97F4A7C15ull;
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9ull;
    z = (z ^ z >> 27) * 0x94D049BB133111EBull;
    return z ^ z >> 31;
}

// The digest is a sum over the rows' words, so the order of the threads does not matter.
__global__ void __launch_bounds__(THREADS) audit_digest(const __grid_constant__ Batch<const Job*> batch, s32 pixel_bytes) {
    u32 tile;
    const Job job = *batch.find(tile);
    const s64 row_bytes = s64(job.source.width) * pixel_bytes, words = (row_bytes + 7) / 8;
    u64 total = tile == 0 && threadIdx.x == 0 ? mixed(row_bytes << 32 | job.source.width, 0) : 0;
    for_units(row_bytes, job.source.height, tile, [&](s64 x, s64 y) {
        const Vector<u64, 2> unit = job.source.row<const Vector<u64, 2>>(y)[x / UNIT];
#pragma unroll
        for (int i = 0; i < 2; ++i) {
            const s64 left = row_bytes - x - 8 * i;
            if (left > 0) total += mixed(left < 8 ? unit.at[i] & ((1ull << 8 * left) - 1) : unit.at[i], y * words + x / 8 + i + 1);
        }
    });
    add_to(job.record->digest, total);
}

__device__ inline s32 byte_of(const Vector<u32, 4>* units, int at) { return units[at / 16].at[at / 4 % 4] >> 8 * (at % 4) & 255; }

// The ground is 0 or 255.
__device__ inline s32 laid_over(s32 ground, s32 value, s32 opacity, s32 alpha) {
    return min((alpha == STRAIGHT ? (value * opacity + 127) / 255 : value) + (ground & ~opacity), 255);
}

// Pillow's grey, of the picture laid over the ground.
template <int CHANNELS>
__global__ void __launch_bounds__(THREADS) audit_grey(const __grid_constant__ Batch<const Job*> batch, s32 alpha, s32 ground) {
    u32 tile;
    const Job job = *batch.find(tile);
    u32 total = 0, color = 0;
    for_units(job.source.width, job.source.height, tile, [&](s64 x, s64 y) {
        const s32 pixels = min(job.source.width - s32(x), UNIT);
        const auto* from = job.source.row<const Vector<u32, 4>>(y) + x / UNIT * CHANNELS;
        Vector<u32, 4> units[CHANNELS], made = {};
#pragma unroll
        for (int i = 0; i < CHANNELS; ++i) units[i] = from[UNIT * i < pixels * CHANNELS ? i : 0];
#pragma unroll
        for (int i = 0; i < UNIT; ++i) {
            const auto channel = [&](int c) {
                const s32 value = byte_of(units, i * CHANNELS + (CHANNELS > 2 ? c : 0));
                return CHANNELS % 2 || alpha == IGNORED ? value : laid_over(ground, value, byte_of(units, i * CHANNELS + CHANNELS - 1), alpha);
            };
            const s32 r = channel(0), g = channel(1), b = channel(2), level = (19595 * r + 38470 * g + 7471 * b + 32768) >> 16;
            made.at[i / 4] |= u32(level) << 8 * (i % 4);
            if (i < pixels) total += level, color = max(color, u32(max(max(r, g), b) - min(min(r, g), b)));
        }
        job.grey.row<Vector<u32, 4>>(y)[x / UNIT] = made;
    });
    add_to(job.record->total, total);
    for (int step = WARP / 2; step; step /= 2) color = max(color, __shfl_xor_sync(ALL_LANES, color, step));
    if (threadIdx.x % WARP == 0) atomicMax(&job.record->color, color);
}

// Counts the squares of 2 x 2 pixels that do not lie in a plane.
__global__ void __launch_bounds__(THREADS) audit_detail(const __grid_constant__ Batch<const Job*> batch) {
    u32 tile;
    const Job job = *batch.find(tile);
    u32 count = 0;
    for_units(job.grey.width, job.grey.height - 1, tile, [&](s64 x, s64 y) {
        const u8 *upper = job.grey.row<const u8>(y) + x, *lower = upper + job.grey.pitch;
        const auto above = *reinterpret_cast<const Vector<u32, 4>*>(upper), below = *reinterpret_cast<const Vector<u32, 4>*>(lower);
        const s32 pixels = job.grey.width - s32(x);
        const auto rise = [&](int i) { return byte_of(&below, i) - byte_of(&above, i); };
#pragma unroll
        for (int i = 1; i < UNIT; ++i) count += i < pixels && rise(i) != rise(i - 1);
        if (UNIT < pixels) count += lower[UNIT] - upper[UNIT] != rise(UNIT - 1);
    });
    add_to(job.record->detail, count);
}

// `hashed` is the thumbnail for which alpha was ignored, as ImageHash does.
struct SmallCopies {
    Image source, working, thumbnail, hashed;
};

// The sharpness of a tile is the share of second differences in the energy of first and second ones. That does not
// depend on the contrast. The sharpest tile counts, so a soft background does no harm. The floor keeps the noise of
// flat tiles out. The worse axis counts, to find motion blur, unless the picture hardly changes along it.
__device__ inline u32 edges_of(const Image& grey) {
    __shared__ u64 totals[2];
    __shared__ u32 best[2];
    const s32 width = grey.width - 2, height = grey.height - 2, lane = threadIdx.x % WARP;
    if (width <= 0 || height <= 0) return 0;
    const s32 across = (width + TILE - 1) / TILE, tiles = across * ((height + TILE - 1) / TILE), count = width * height;
    if (threadIdx.x < 2) totals[threadIdx.x] = best[threadIdx.x] = 0;
    for (int pass = 0; pass < 2; ++pass) {
        __syncthreads();
        for (s32 tile = threadIdx.x / WARP; tile < tiles; tile += THREADS / WARP) {
            const s32 x = tile % across * TILE + lane % TILE, top = tile / across * TILE;
            for (int axis = 0; axis < 2; ++axis) {
                const s64 step = axis ? grey.pitch : 1;
                u32 slopes = 0, bends = 0;
                for (s32 y = top + lane / TILE; y < min(top + TILE, height) && x < width; y += WARP / TILE) {
                    const u8* at = grey.row<const u8>(y + 1) + x + 1;
                    const s32 slope = at[step] - at[-step], bend = at[step] + at[-step] - 2 * at[0];
                    slopes += slope * slope, bends += bend * bend;
                }
                slopes = warp_sum(slopes), bends = warp_sum(bends);
                if (lane) continue;
                if (pass == 0) atomicAdd(&totals[axis], u64(slopes));
                else {
                    const u64 floor = min(TILE * TILE, count) * (totals[axis] + 8 * count) / (2 * count);
                    atomicMax(&best[axis], u32((u64(bends) << 16) / (floor + slopes + bends)));
                }
            }
        }
    }
    __syncthreads();
    if (64 * totals[0] < totals[1] || 64 * totals[1] < totals[0]) return best[totals[0] < totals[1]];
    return min(best[0], best[1]);
}

// The least level, the 1st and the 99th percentile, and the greatest.
__device__ inline void find_levels(const Image& grey, u8* levels) {
    __shared__ u32 counts[THREADS];
    counts[threadIdx.x] = 0;
    __syncthreads();
    u32 pixels = grey.width * grey.height;
    for (u32 at = threadIdx.x; at < pixels; at += THREADS) atomicAdd(&counts[grey.row<const u8>(at / grey.width)[at % grey.width]], 1u);
    __syncthreads();
    const u32 own = counts[threadIdx.x], below = block_exclusive_sum<THREADS>(own, pixels);
    const u32 ranks[] = {0, pixels / 100, pixels - 1 - pixels / 100, pixels - 1};
#pragma unroll
    for (int place = 0; place < 4; ++place)
        if (ranks[place] - below < own) levels[place] = threadIdx.x;
}

// Rounding makes the terms equal that are equal in exact arithmetic, such as the zeros of a flat picture.
__device__ inline void find_phash(const Image& thumbnail, const f64* cosines, u64& phash) {
    __shared__ f64 rows[8][THUMBNAIL], terms[64];
    const s32 thread = threadIdx.x;
    f64 sum = 0;
    for (s32 y = 0; y < THUMBNAIL; ++y) sum += cosines[thread / THUMBNAIL * THUMBNAIL + y] * thumbnail.row<const u8>(y)[thread % THUMBNAIL];
    rows[thread / THUMBNAIL][thread % THUMBNAIL] = sum;
    __syncthreads();
    if (thread < 64) {
        sum = 0;
        for (s32 x = 0; x < THUMBNAIL; ++x) sum += rows[thread / 8][x] * cosines[thread % 8 * THUMBNAIL + x];
        terms[thread] = rint(sum * (1 << 20));
    }
    __syncthreads();
    if (thread >= 64) return;
    s32 lower = 0;
    for (const f64 other : terms) lower += other < terms[thread];
    add_to(phash, u64(lower >= 32) << (63 - thread));
}

// The mean colour of each cell, from a grid of samples. A warp takes a row of cells, and four lanes a cell.
__device__ inline void find_colors(const Image& source, s32 channels, s32 alpha, s32 ground, Record& record) {
    constexpr s32 LANES = WARP / COLOR_CELLS, SAMPLES = CELL_SAMPLES * CELL_SAMPLES;
    const auto place = [](s32 sample, s64 side) { return (2 * sample + 1) * side / (2 * COLOR_CELLS * CELL_SAMPLES); };
    s32 sums[3] = {};
#pragma unroll 4
    for (s32 at = 0; at < SAMPLES / LANES; ++at) {
        const s32 x = (threadIdx.x % WARP * CELL_SAMPLES / LANES) + at % (CELL_SAMPLES / LANES);
        const s32 y = threadIdx.x / WARP * CELL_SAMPLES + at / (CELL_SAMPLES / LANES);
        const u8* pixel = source.row<const u8>(place(y, source.height)) + place(x, source.width) * channels;
#pragma unroll
        for (int c = 0; c < 3; ++c) sums[c] += alpha == IGNORED ? pixel[c] : laid_over(ground, pixel[c], pixel[3], alpha);
    }
    for (s32& sum : sums)
        for (int step = 1; step < LANES; step *= 2) sum += __shfl_xor_sync(ALL_LANES, sum, step);
    const s32 grey = (19595ll * sums[0] + 38470ll * sums[1] + 7471ll * sums[2] + 32768) >> 16;
    if (threadIdx.x % LANES) return;
    record.colors[0][threadIdx.x / LANES] = (sums[0] - grey + SAMPLES) >> 9;
    record.colors[1][threadIdx.x / LANES] = (sums[2] - grey + SAMPLES) >> 9;
}

// The records start as zeros.
__global__ void __launch_bounds__(THREADS)
    audit_measure(const SmallCopies* jobs, const f64* cosines, s32 channels, s32 alpha, s32 ground, s32 content, Record* records) {
    const SmallCopies job = jobs[blockIdx.x];
    Record& record = records[blockIdx.x];
    const u32 edges = edges_of(job.working);
    if (threadIdx.x == 0) record.width = job.source.width, record.height = job.source.height, record.edges = edges, record.content = content;
    for (s32 at = threadIdx.x; at < THUMBNAIL * THUMBNAIL; at += THREADS)
        record.thumbnail[at] = job.thumbnail.row<const u8>(at / THUMBNAIL)[at % THUMBNAIL];
    if (channels > 2) find_colors(job.source, channels, alpha, ground, record);
    find_levels(job.working, record.levels);
    find_phash(job.hashed, cosines, record.phash);
}
