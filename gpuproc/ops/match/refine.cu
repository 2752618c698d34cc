// From the choices to the map: the left-right check and the fraction, the median, speckles and the fill.
#include "ops/match/match.cuh"

// The paths pull their sums to whole disparities, so the fraction is fitted to the plain census.
__device__ inline s32 fraction_at(const Job& job, const Pixel& pixel, s32 disparity) {
    s32 less = 0, same = 0, more = 0;
#pragma unroll
    for (s32 tap = 0; tap < 9; ++tap) {
        const s32 start = clamped(pixel.y + (tap / 3 - 1) * FRACTION_STEP, job.height()) * job.pitch;
        const s32 x = clamped(pixel.x + (tap % 3 - 1) * FRACTION_STEP, job.width());
        const u32 word = job.left()[start + x];
        const auto cost = [&](s32 d) { return __popc(word ^ job.right()[start + clamped(x - d, job.width())]); };
        less += cost(disparity - 1), same += cost(disparity), more += cost(disparity + 1);
    }
    const s32 slope = max(max(less, more) - same, 1);
    const s32 fraction = min((SUBPIXELS * abs(less - more) + slope) / (2 * slope), SUBPIXELS / 2);
    return less > more ? fraction : -fraction;
}

__device__ inline bool is_near_border(const Job& job, const View& view, s32 x, s32 y) {
    for (s32 path = 0; path < 4; ++path) {
        const Direction step = direction_of(path);
        u32 column = clamped(x + step.dx * REACH_X, job.width()), row = clamped(y + step.dy * REACH_Y, job.height());
        while (!view.grey(column, row)) {
            column += step.dx, row += step.dy;
            if (column >= u32(job.width()) || row >= u32(job.height())) return true;
        }
    }
    return false;
}

__global__ void __launch_bounds__(TILE_THREADS) check_and_fit(const __grid_constant__ Batch<Job> batch) {
    u32 tile;
    const Job& job = batch.find(tile);
    const Pixel pixel(job, tile);
    if (!pixel.is_inside) return;
    constexpr u32 INDEX_MASK = (1 << INDEX_BITS) - 1;
    const s32 index = job.chosen()[pixel.at] & INDEX_MASK, disparity = job.least + index;
    const bool is_valid = u32(pixel.x - disparity) < u32(job.width()) && job.weights()[pixel.at] &&
                          abs(s32(job.chosen_right()[pixel.at - disparity] & INDEX_MASK) - index) <= 1 &&
                          !is_near_border(job, job.left_view, pixel.x, pixel.y) &&
                          !is_near_border(job, job.right_view, pixel.x - disparity, pixel.y);
    job.values()[pixel.at] =
        is_valid ? clamped(SUBPIXELS * index + fraction_at(job, pixel, disparity), SUBPIXELS * (job.count - 1) + 1) : HOLE;
}

constexpr s32 REACH = 2 * MEDIAN_STEP, STRIDE = WARP + 2 * REACH, WINDOWS = STRIDE * (TILE_ROWS + 2 * REACH);

// The lower median of the valid pixels that are similar to the centre, by bisection.
__device__ inline s32 median_at(const ushort2* centre, s32 contrast) {
    s32 taps[25], valid = 0, low = HOLE, high = 0;
#pragma unroll
    for (s32 tap = 0; tap < 25; ++tap) {
        const ushort2 other = centre[((tap / 5 - 2) * STRIDE + tap % 5 - 2) * MEDIAN_STEP];
        taps[tap] = abs(other.y - centre->y) <= contrast ? other.x : HOLE;
        low = min(low, taps[tap]);
        if (taps[tap] != HOLE) ++valid, high = max(high, taps[tap]);
    }
    while (low < high) {
        const s32 middle = (low + high) / 2;
        s32 above = 0;
#pragma unroll
        for (s32 tap = 0; tap < 25; ++tap) above += u32(middle - taps[tap]) >> 31;
        if (2 * (25 - above) >= valid) high = middle;
        else low = middle + 1;
    }
    return low;
}

__device__ inline bool are_joined(s32 a, s32 b) { return a != HOLE && abs(a - b) <= SUBPIXELS; }

// A bit for each lane that starts a run of joined pixels in the warp's part of a row.
__device__ inline u32 run_starts(s32 value) {
    return __ballot_sync(ALL_LANES, !are_joined(value, __shfl_up_sync(ALL_LANES, value, 1))) | 1;
}

// Islands are found as a forest of pixels, in which a parent lies before its children. The first trees are the runs.
__global__ void __launch_bounds__(TILE_THREADS) take_medians(const __grid_constant__ Batch<Job> batch) {
    __shared__ ushort2 windows[WINDOWS];  // The value and the brightness.
    u32 tile;
    const Job& job = batch.find(tile);
    const Pixel pixel(job, tile);
    const s32 column = threadIdx.x % WARP, row = threadIdx.x / WARP;
    for (s32 i = threadIdx.x; i < WINDOWS; i += TILE_THREADS) {
        const u32 x = pixel.x - column - REACH + i % STRIDE, y = pixel.y - row - REACH + i / STRIDE, at = y * job.pitch + x;
        windows[i] = x < job.width() && y < job.height() ? ushort2{job.values()[at], job.grey()[at]} : ushort2{HOLE, 0};
    }
    __syncthreads();
    const ushort2* centre = windows + (row + REACH) * STRIDE + column + REACH;
    const s32 value = centre->x == HOLE ? HOLE : median_at(centre, job.contrast->mean);
    const u32 since_start = __clz(run_starts(value) << (WARP - 1 - column));
    if (!pixel.is_inside) return;
    job.medians()[pixel.at] = value, job.parents()[pixel.at] = pixel.at - since_start, job.sizes()[pixel.at] = 0;
}

// It shortens the way as it goes. Threads may race in that, since each only ever stores an ancestor.
__device__ inline u32 root_of(volatile u32* parents, u32 at) {
    for (u32 parent = parents[at]; parent != at;) {
        const u32 further = parents[parent];
        if (further != parent) parents[at] = further;
        at = parent, parent = further;
    }
    return at;
}

__device__ inline void unite(u32* parents, u32 a, u32 b) {
    while ((a = root_of(parents, a)) != (b = root_of(parents, b))) {
        const u32 later = max(a, b);
        if (atomicCAS(parents + later, later, min(a, b)) == later) return;
    }
}

__global__ void __launch_bounds__(TILE_THREADS) join_runs(const __grid_constant__ Batch<Job> batch) {
    u32 tile;
    const Job& job = batch.find(tile);
    const Pixel pixel(job, tile);
    if (!pixel.is_inside) return;
    const u16* here = job.medians() + pixel.at;
    const bool joins_left = pixel.x && are_joined(*here, here[-1]);
    if (joins_left && threadIdx.x % WARP == 0) unite(job.parents(), pixel.at, pixel.at - 1);
    if (!pixel.y) return;
    const u16* above = here - job.pitch;
    const bool left_has_joined = joins_left && are_joined(here[-1], above[-1]) && are_joined(above[-1], *above);
    if (are_joined(*here, *above) && !left_has_joined) unite(job.parents(), pixel.at, pixel.at - job.pitch);
}

__device__ inline u32 speckle_pixels(const Job& job) { return max(50, job.width() * job.height() >> 13); }

// A size is exact only up to that of a speckle, which keeps the threads of a large island from queueing.
__global__ void __launch_bounds__(TILE_THREADS) measure_islands(const __grid_constant__ Batch<Job> batch) {
    u32 tile;
    const Job& job = batch.find(tile);
    const Pixel pixel(job, tile);
    const s32 value = pixel.is_inside ? job.medians()[pixel.at] : HOLE, lane = threadIdx.x % WARP;
    const u32 starts = run_starts(value) >> lane;
    if (value == HOLE || !(starts & 1)) return;
    u32* size = job.sizes() + root_of(job.parents(), pixel.at);
    if (__ldcg(size) <= speckle_pixels(job)) atomicAdd(size, starts >> 1 ? __ffs(starts >> 1) : WARP - lane);
}

// From `medians` back to `values`.
__global__ void __launch_bounds__(TILE_THREADS) remove_speckles(const __grid_constant__ Batch<Job> batch) {
    u32 tile;
    const Job& job = batch.find(tile);
    const Pixel pixel(job, tile);
    if (!pixel.is_inside) return;
    u32 root = pixel.at;
    while (job.parents()[root] != root) root = job.parents()[root];
    job.values()[pixel.at] = job.sizes()[root] > speckle_pixels(job) ? job.medians()[pixel.at] : HOLE;
}

// A warp for each row. It notes the nearest value on the left of each pixel, and then comes back from the right.
__global__ void __launch_bounds__(TILE_THREADS) fill_rows(const __grid_constant__ Batch<Job> batch) {
    u32 tile;
    const Job& job = batch.find(tile);
    const s32 y = tile * TILE_ROWS + threadIdx.x / WARP, lane = threadIdx.x % WARP, width = job.width();
    if (y >= job.height()) return;
    u16 *values = job.values() + y * job.pitch, *on_left = job.medians() + y * job.pitch;
    for (s32 pass = 0; pass < 2; ++pass) {
        s32 carried = HOLE;
        for (s32 done = 0; done < width; done += WARP) {
            const s32 x = pass ? width - 1 - done - lane : done + lane;
            const bool is_inside = done + lane < width;
            const s32 value = is_inside ? values[x] : HOLE;
            const u32 valid = __ballot_sync(ALL_LANES, value != HOLE) << (WARP - 1 - lane);
            const s32 theirs = __shfl_sync(ALL_LANES, value, lane - __clz(valid)), nearest = valid ? theirs : carried;
            carried = __shfl_sync(ALL_LANES, nearest, WARP - 1);
            if (is_inside && pass) values[x] = min(nearest, s32(on_left[x]));
            else if (is_inside) on_left[x] = nearest;
        }
        __syncwarp();
    }
}

// After `fill_rows`, only whole rows can be holes. They take the farther of the nearest values above and below.
__device__ inline s32 from_other_rows(const Job& job, const Pixel& pixel) {
    s32 above = pixel.y, below = pixel.y;
    while (above > 0 && job.values()[above * job.pitch] == HOLE) --above;
    while (below < job.height() - 1 && job.values()[below * job.pitch] == HOLE) ++below;
    return min(job.values()[above * job.pitch + pixel.x], job.values()[below * job.pitch + pixel.x]);
}

__global__ void __launch_bounds__(TILE_THREADS) write_map(const __grid_constant__ Batch<Job> batch, s32 fills, s32 is_kitti) {
    u32 tile;
    const Job& job = batch.find(tile);
    const Pixel pixel(job, tile);
    if (!pixel.is_inside) return;
    s32 value = job.values()[pixel.at];
    if (fills && value == HOLE) value = from_other_rows(job, pixel);
    const s32 disparity = SUBPIXELS * job.least + value;
    if (is_kitti) job.target.row<u16>(pixel.y)[pixel.x] = value == HOLE ? 0 : max(disparity * (256 / SUBPIXELS), 1);
    else job.target.row<f32>(pixel.y)[pixel.x] = value == HOLE ? __int_as_float(0x7f800000) : disparity * (1.0f / SUBPIXELS);
}
