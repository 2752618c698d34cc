// From the two views to their census, and the probes that test the pair.
#include "ops/match/match.cuh"

// A block for each TILE_ROWS rows, and a warp for each row.
__global__ void __launch_bounds__(TILE_THREADS) sum_contrast(const __grid_constant__ Batch<Job> batch) {
    u32 tile;
    const Job& job = batch.find(tile);
    const s32 y = tile * TILE_ROWS + threadIdx.x / WARP;
    if (y >= job.height()) return;
    u64 total = 0;
#pragma unroll 4
    for (s32 x = threadIdx.x % WARP; x + CONTRAST_STEP < job.width(); x += WARP)
        total += abs(s32(job.left_view.grey(x + CONTRAST_STEP, y) - job.left_view.grey(x, y)));
    total = warp_sum(total);
    if (threadIdx.x % WARP == 0) atomicAdd(&job.contrast->total, total);
}

constexpr s32 FAR_COLUMN = 4;
constexpr s32 STRIDE = WARP + 2 * REACH_X, WINDOWS = STRIDE * (TILE_ROWS + 2 * REACH_Y);

// Where the two pixels of each comparison lie in shared memory, from the centre.
__device__ constexpr s32 row_of(s32 bit) {
    constexpr s32 WINDOW_Y[] = {0, 0, 1, 3, 1, 1, 2, 2, 1, 1, 3, 3, 2, 2, 5, 5};
    return (bit % 2 ? -STRIDE : STRIDE) * WINDOW_Y[bit / 2];
}
__device__ constexpr s32 column_of(s32 bit) {
    constexpr s32 WINDOW_X[] = {1, 3, 0, 0, 2, -2, 1, -1, 4, -4, 2, -2, 6, -6, 3, -3};
    return (bit % 2 ? -1 : 1) * WINDOW_X[bit / 2];
}
__device__ constexpr s32 compared_with(s32 bit) { return column_of(bit) / FAR_COLUMN ? row_of(bit) : 0; }

__device__ inline u32 census_of(const s32* centre) {
    u32 word = 0;
#pragma unroll
    for (s32 bit = 0; bit < 32; ++bit) word |= u32(centre[row_of(bit) + column_of(bit)] < centre[compared_with(bit)]) << bit;
    return word;
}

__global__ void __launch_bounds__(TILE_THREADS) find_census(const __grid_constant__ Batch<Job> batch) {
    __shared__ s32 left[WINDOWS], right[WINDOWS], contrast;
    u32 tile;
    const Job& job = batch.find(tile);
    const Pixel pixel(job, tile);
    const s32 width = job.width(), height = job.height(), column = threadIdx.x % WARP, row = threadIdx.x / WARP;
    for (s32 i = threadIdx.x; i < WINDOWS; i += TILE_THREADS) {
        const s32 x = clamped(pixel.x - column - REACH_X + i % STRIDE, width);
        const s32 y = clamped(pixel.y - row - REACH_Y + i / STRIDE, height);
        left[i] = job.left_view.grey(x, y), right[i] = job.right_view.grey(x, y);
    }
    if (threadIdx.x == TILE_THREADS - 1) {
        contrast = max(u32(job.contrast->total / (u64(width) * height)), 1u);
        if (tile == 0) job.contrast->mean = contrast;
    }
    __syncthreads();
    if (pixel.x >= job.pitch || pixel.y >= height) return;

    const s32 middle = (row + REACH_Y) * STRIDE + column + REACH_X;
    const s32* centre = left + middle;
    s32 spread = 0;
#pragma unroll
    for (s32 bit = 0; bit < 32; ++bit) spread += abs(centre[row_of(bit) + column_of(bit)] - *centre);
    const s32 limit = (spread + 32 * contrast) * 3 >> 7;
    u32 mask = 0;
#pragma unroll
    for (s32 bit = 0; bit < 32; ++bit) {
        const s32 apart = max(abs(centre[row_of(bit) + column_of(bit)] - *centre), abs(centre[compared_with(bit)] - *centre));
        mask |= u32(apart <= limit) << bit;
    }
    job.left()[pixel.at] = census_of(centre);
    if (pixel.x + job.right_shift() < job.pitch) job.right()[pixel.at] = census_of(right + middle);
    job.masks()[pixel.at] = mask;
    job.weights()[pixel.at] = spread ? 256 * COST_SCALE / max(u32(__popc(mask)), LEAST_SIMILAR) : 0;
    job.grey()[pixel.at] = *centre;
    job.chosen_right()[pixel.at] = 0xffffffff;
#pragma unroll
    for (s32 path = 0; path < 8; ++path) {
        // A P2 of 0 makes a path forget all that lay before, so it marks where one starts.
        const Direction step = direction_of(path);
        const bool goes_on = u32(pixel.x - step.dx) < u32(width) && u32(pixel.y - step.dy) < u32(height);
        const u32 apart = abs(centre[-step.dy * STRIDE - step.dx] - *centre);
        job.penalties(path)[pixel.at] = goes_on ? max(P2 * contrast / (contrast + apart), P1_IN_ROW) : 0;
    }
}

// A block for each probe. checking.py reads what it finds.
__global__ void __launch_bounds__(THREADS) probe_views(const __grid_constant__ Batch<Job> batch) {
    u32 tile;
    const Job& job = batch.find(tile);
    const s32 width = job.width(), height = job.height(), pitch = job.pitch;
    const s32 x = (2 * (tile % PROBE_COLUMNS) + 1) * width / (2 * PROBE_COLUMNS);
    const s32 y = (2 * (tile / PROBE_COLUMNS) + 1) * height / (2 * PROBE_ROWS);
    constexpr s32 HALF = 2 * PROBE_STEP;
    if (x < HALF || x >= width - HALF || y < HALF || y >= height - HALF) return;
    const auto offset = [&](s32 tap) { return ((tap / 5 - 2) * pitch + tap % 5 - 2) * PROBE_STEP; };
    u32 patch[25], searched = ~0u, beyond = ~0u, elsewhere = ~0u, beside = ~0u;
#pragma unroll
    for (s32 tap = 0; tap < 25; ++tap) patch[tap] = job.left()[y * pitch + x + offset(tap)];

    const s32 reach = 2 * max(max(abs(job.least), abs(job.least + job.count - 1)), 32);
    for (s32 other = max(x - reach, HALF) + threadIdx.x; other < min(x + reach + 1, width - HALF); other += THREADS)
        for (s32 dy = -PROBE_ROWS_APART; dy <= PROBE_ROWS_APART; dy += dy < -2 || dy >= 2 ? 2 : 1) {
            if (y + dy < HALF || y + dy >= height - HALF) continue;
            u32 cost = 0;
#pragma unroll
            for (s32 tap = 0; tap < 25; ++tap) cost += __popc(patch[tap] ^ job.right()[(y + dy) * pitch + other + offset(tap)]);
            const u32 key = (cost << 16) + PROBE_ZERO + (dy ? dy : x - other);
            if (dy % 2) beside = min(beside, key);
            else if (dy) elsewhere = min(elsewhere, key);
            else if (u32(x - other - job.least) < u32(job.count)) searched = min(searched, key);
            else beyond = min(beyond, key);
        }
    u32 found[] = {searched, beyond, elsewhere, beside};
#pragma unroll
    for (s32 slot = 0; slot < 4; ++slot) {
        for (s32 step = WARP / 2; step; step /= 2) found[slot] = min(found[slot], __shfl_xor_sync(ALL_LANES, found[slot], step));
        if (threadIdx.x % WARP == 0) atomicMin(job.probes + 4 * tile + slot, found[slot]);
    }
}
