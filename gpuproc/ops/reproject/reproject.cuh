// From a disparity to a point, for the dense and the cloud kernels; cpu.py is the same, bit for bit.
//
// Q [x y d 1] cancels near the principal point and where d nears -doffs, so it is summed in f64. A warp takes
// a run of one row, whose share of the sums is found once.
#pragma once
#include "ops/holes/negatives.cuh"

constexpr u32 THREADS = 256;
constexpr u32 RUN = 256;
constexpr u32 WARPS = THREADS / WARP;
constexpr u32 PER_LANE = RUN / WARP;

struct Options {
    f64 depth_scale;
    f32 min_depth, max_depth;
    u32 stride;
    // Q's rows come turned to the axes that were asked for. These find OpenCV's Z again.
    s32 depth_is_x;
    f32 depth_sign;
    s32 reads_depths;  // then W is the depth, and the point is X, Y and Z times W
};

// An image's counts, in this order: finite points, those behind the camera, depths that did not fit, points kept.
enum Count : u32 { FOUND, BEHIND, MISFITS, KEPT, COUNTS };

struct Job {
    Image source, target;
    f64 q[4][4];
    Codec codec;
    u32* negatives;
    u64* counts;  // COUNTS of the first launch, then COUNTS of the second
    s32 columns, rows;  // of the grid that the stride leaves
    // For clouds alone.
    u32* tile_points;
    Image color;  // `data` is at the first sample's high byte
    s32 color_pixel_bytes, color_channel_bytes;
};

__device__ inline u32 count_tiles(const Job& job) { return count_tiles<THREADS, RUN>(job.columns, job.rows); }

// A thread's counts. Each has 16 bits, which is also enough for the sum over a block.
struct Tally {
    static_assert(WARPS * RUN < 1 << 16);
    u32 pairs[2] = {};

    __device__ void add(Count count, bool happened) {
        if (happened) pairs[count / 2] += 1 << (count % 2 * 16);
    }

    // Every thread must call it. Thread `count` gets the block's sum of that count.
    __device__ u32 add_to(u64* counts) const {
        __shared__ u64 warp_sums[WARPS];
        const u64 warp_total = warp_sum(pairs[0]) | u64(warp_sum(pairs[1])) << 32;
        if (threadIdx.x % WARP == 0) warp_sums[threadIdx.x / WARP] = warp_total;
        __syncthreads();
        if (threadIdx.x >= COUNTS) return 0;
        u64 total = 0;
        for (u32 warp = 0; warp < WARPS; ++warp) total += warp_sums[warp];
        const u32 sum = u16(total >> (16 * threadIdx.x));
        if (sum) atomicAdd(counts + threadIdx.x, u64(sum));
        return sum;
    }
};

struct Point {
    f32 x, y, z;
};

struct Projection {
    Point point;
    f64 wide_z;
    bool kept;
};

// 1 / value for a normal value, by Newton's method. The branch that `/` has for the other values would keep
// a lane's pixels from overlapping. A seed made a little high lets a mantissa of all ones round rightly.
__device__ inline f64 reciprocal(f64 value) {
#if __CUDA_ARCH__ >= 750
    f64 seed;
    asm("rcp.approx.ftz.f64 %0, %1;" : "=d"(seed) : "d"(value));
    seed = __hiloint2double(__double2hiint(seed), 1 << 20);
    const f64 error = fma(-value, seed, 1.0);
    const f64 better = fma(seed, fma(error, error, error), seed);
    return fma(better, fma(-value, better, 1.0), better);
#else
    return 1.0 / value;
#endif
}

template <class T>
struct Projector {
    const Job& job;
    const Options& options;
    const Run run;
    const bool marks;  // whether the codec's marker means a hole
    T stored[PER_LANE];
    f64 first_x, row_sums[4];

    __device__ Projector(const Job& job, const Options& options, u32 tile, bool marks)
        : job(job), options(options), run(find_run<THREADS, RUN>(tile, job.columns, job.rows)), marks(marks) {
        if (options.stride == 1) {
            const Share<T, PER_LANE> share(job.source, run);
#pragma unroll
            for (u32 i = 0; i < PER_LANE; ++i) stored[i] = share[i];
        } else {
#pragma unroll
            for (u32 i = 0; i < PER_LANE; ++i) stored[i] = job.source.row<const T>(source_y())[source_x(i)];
        }
        first_x = source_x(0);
#pragma unroll
        for (u32 row = 0; row < 4; ++row) row_sums[row] = fma(job.q[row][1], f64(source_y()), job.q[row][3]);
    }

    // Places beyond the grid repeat its edge, so that no load needs a condition.
    __device__ u32 source_x(u32 i) const {
        return min(u32(run.x) + place_in_run(i), job.columns - 1u) * options.stride;
    }
    __device__ u32 source_y() const { return min(u32(run.y), job.rows - 1u) * options.stride; }

    __device__ Projection project(u32 i, Tally& tally) const {
        const f64 x = fma(f64(i / 4 * 4 * WARP + i % 4), f64(options.stride), first_x);
        const f64 disparity = job.codec.unscale(stored[i]);
        f64 pixel_sums[4], sums[4];
#pragma unroll
        for (u32 row = 0; row < 4; ++row) {
            pixel_sums[row] = fma(job.q[row][0], x, row_sums[row]);
            sums[row] = fma(job.q[row][2], disparity, pixel_sums[row]);
        }
        const f64 inverse = reciprocal(sums[3]), factor = options.reads_depths ? sums[3] : inverse;
        const f64 wide_z = sums[2] * factor;
        const Point point = {f32(sums[0] * factor), f32(sums[1] * factor), f32(wide_z)};
        // A W that is only the rounding error of its terms is 0: the point is at infinity.
        const f64 least_w = fma(fabs(pixel_sums[3]), 0x1p-50, 0x1p-1000);
        const bool found = (place_in_run(i) < run.length) & !(marks & job.codec.is_marked(stored[i])) &
                           (fabs(sums[3]) > least_w) & (fabs(sums[3]) < 0x1p1000) &
                           is_finite(point.x) & is_finite(point.y) & is_finite(point.z);
        const f32 depth = (options.depth_is_x ? point.x : point.z) * options.depth_sign;
        tally.add(FOUND, found);
        tally.add(BEHIND, found & (depth < 0));
        return {point, wide_z, bool(found & (options.min_depth <= depth) & (depth <= options.max_depth))};
    }
};
