// Clouds, compacted in row-major order straight into PLY records. `count_points` counts each tile's points,
// `place_tiles` turns the counts into places, and `write_points` finds the points again, which is cheaper than
// keeping them. A warp packs its records in shared memory at the alignment that they will have in the cloud,
// so that all but the two ends are stored as 16-byte words.
#include "ops/reproject/reproject.cuh"

constexpr u32 SCAN_THREADS = 1024;
constexpr u32 COLORED_BYTES = sizeof(Point) + 3;

template <class T, bool REDO>
__device__ inline void count_tile(const Job& job, const Options& options, u32 tile) {
    const Projector<T> projector(job, options, tile, !REDO);
    if (!REDO) flag_negatives<T, PER_LANE>(job.negatives, projector.stored, projector.run.length);
    Tally tally;
#pragma unroll
    for (u32 i = 0; i < PER_LANE; ++i) tally.add(KEPT, projector.project(i, tally).kept);
    const u32 sum = tally.add_to(job.counts + REDO * COUNTS);
    if (threadIdx.x == KEPT) job.tile_points[tile] = sum;
}

template <class T>
__global__ void __launch_bounds__(THREADS)
count_points(const __grid_constant__ Batch<Job> batch, const __grid_constant__ Options options) {
    u32 tile;
    const Job& job = batch.find(tile);
    count_tile<T, false>(job, options, tile);
}

// For the maps in which -1 turned out to be a value. See negatives.cuh.
template <class T>
__global__ void __launch_bounds__(THREADS)
redo_count_points(const __grid_constant__ Batch<Job> batch, const __grid_constant__ Options options, u32 blocks) {
    u32 block;
    const Job& job = batch.find(block);
    if (!has_both_negatives(job.negatives)) return;
    for_each_tile(block, blocks, count_tiles(job), [&](u32 tile) { count_tile<T, true>(job, options, tile); });
}

// One block for each image.
__global__ void __launch_bounds__(SCAN_THREADS) place_tiles(const __grid_constant__ Batch<Job> batch) {
    u32 block;
    const Job& job = batch.find(block);
    const u32 tiles = count_tiles(job);
    u32 before = 0;
    for (u32 first = 0; first < tiles; first += SCAN_THREADS) {
        const u32 tile = first + threadIdx.x;
        u32 total;
        const u32 below = block_exclusive_sum<SCAN_THREADS>(tile < tiles ? job.tile_points[tile] : 0u, total);
        if (tile < tiles) job.tile_points[tile] = before + below;
        before += total;
    }
}

__device__ inline void put_colored(u8* record, const Point& point, u32 color) {
    const u32 words[] = {__float_as_uint(point.x), __float_as_uint(point.y), __float_as_uint(point.z), color};
#pragma unroll
    for (u32 byte = 0; byte < COLORED_BYTES; ++byte) record[byte] = words[byte / 4] >> (byte % 4 * 8);
}

// Copies bytes [begin, end) and no others, since the neighbouring ones are other warps'. `begin` is below 16.
__device__ inline void store_exactly(u8* target, const u8* staged, u32 begin, u32 end) {
    __syncwarp();
    const u32 lane = threadIdx.x % WARP;
    const u32 words_begin = begin ? 16 : 0, words_end = max(end / 16 * 16, words_begin);
    for (u32 byte = words_begin + 16 * lane; byte < words_end; byte += 16 * WARP)
        *reinterpret_cast<uint4*>(target + byte) = *reinterpret_cast<const uint4*>(staged + byte);
    const bool is_head = lane < 16;
    const u32 byte = is_head ? begin + lane : words_end + lane - 16;
    if (byte < (is_head ? min(words_begin, end) : end)) target[byte] = staged[byte];
}

template <class T, bool COLORED>
__global__ void __launch_bounds__(THREADS)
write_points(const __grid_constant__ Batch<Job> batch, const __grid_constant__ Options options) {
    constexpr u32 RECORD_BYTES = COLORED ? COLORED_BYTES : sizeof(Point);
    __shared__ __align__(16) u8 staging[WARPS][RUN * RECORD_BYTES + 16];
    __shared__ u32 warp_points[WARPS];
    u32 tile;
    const Job& job = batch.find(tile);
    const Projector<T> projector(job, options, tile, !IS_FLOAT<T> || marker_holds(job.negatives));
    const u32 warp = threadIdx.x / WARP, lane = threadIdx.x % WARP;
    u32 first_point = job.tile_points[tile];

    u32 colors[PER_LANE] = {};
    if constexpr (COLORED) {
        const u8* row = job.color.row<const u8>(projector.source_y());
#pragma unroll
        for (u32 i = 0; i < PER_LANE; ++i) {
            const u8* red = row + u64(projector.source_x(i)) * u32(job.color_pixel_bytes);
            colors[i] = red[0] | red[job.color_channel_bytes] << 8 | red[2 * job.color_channel_bytes] << 16;
        }
    }

    Point points[PER_LANE];
    s32 ranks[PER_LANE];  // among the warp's points, or -1
    u32 count = 0;
    Tally unused;
#pragma unroll
    for (u32 first = 0; first < PER_LANE; first += 4) {
        bool kept[4];
        u32 own = 0;
#pragma unroll
        for (u32 i = 0; i < 4; ++i) {
            const Projection found = projector.project(first + i, unused);
            points[first + i] = found.point;
            kept[i] = found.kept;
            own += found.kept;
        }
        const u32 up_to_here = warp_inclusive_sum(own);
        u32 rank = count + up_to_here - own;
#pragma unroll
        for (u32 i = 0; i < 4; ++i) ranks[first + i] = kept[i] ? s32(rank++) : -1;
        count += __shfl_sync(ALL_LANES, up_to_here, WARP - 1);
    }
    if (lane == 0) warp_points[warp] = count;
    __syncthreads();
    first_point += warp_sum(lane < warp ? warp_points[lane] : 0u);

    const u64 first_byte = u64(first_point) * RECORD_BYTES;
    const u32 begin = first_byte % 16;
#pragma unroll
    for (u32 i = 0; i < PER_LANE; ++i) {
        if (ranks[i] < 0) continue;
        u8* record = staging[warp] + begin + ranks[i] * RECORD_BYTES;
        if constexpr (COLORED) put_colored(record, points[i], colors[i]);
        else *reinterpret_cast<Point*>(record) = points[i];
    }
    store_exactly(job.target.data + (first_byte - begin), staging[warp], begin, begin + count * RECORD_BYTES);
}
