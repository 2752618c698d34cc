// Dense points and depth images. A warp lays its run's records out in shared memory as they will lie in the
// row, and copies them from there in whole 16-byte words, whatever the size of a record.
#include "ops/reproject/reproject.cuh"

struct alignas(16) Homogeneous {
    Point point;
    f32 w;
};

__device__ inline f32 no_value() { return __uint_as_float(0x7fc00000u); }

__device__ inline void fill(Point& record, const Projection& found, const Options&, Tally&) {
    record = found.kept ? found.point : Point{no_value(), no_value(), no_value()};
}

__device__ inline void fill(Homogeneous& record, const Projection& found, const Options& options, Tally& tally) {
    Point point;
    fill(point, found, options, tally);
    record = {point, found.kept ? 1.0f : no_value()};
}

__device__ inline void fill(f32& record, const Projection& found, const Options& options, Tally& tally) {
    const f32 depth = f32(found.wide_z * options.depth_scale);
    tally.add(MISFITS, found.kept && !is_finite(depth));
    record = found.kept && is_finite(depth) ? depth : no_value();
}

__device__ inline void fill(u16& record, const Projection& found, const Options& options, Tally& tally) {
    const f64 depth = rint(found.wide_z * options.depth_scale);
    const bool fits = 1 <= depth && depth <= 65535;
    tally.add(MISFITS, found.kept && !fits);
    record = found.kept && fits ? u16(depth) : 0;
}

template <class T, class Record, bool REDO>
__device__ inline void reproject_tile(const Job& job, const Options& options, u32 tile) {
    __shared__ __align__(16) Record staging[WARPS][RUN];
    const Projector<T> projector(job, options, tile, !REDO);
    const Run& run = projector.run;
    if (!REDO) flag_negatives<T, PER_LANE>(job.negatives, projector.stored, run.length);
    Record* staged = staging[threadIdx.x / WARP];
    Tally tally;
#pragma unroll
    for (u32 i = 0; i < PER_LANE; ++i) {
        const Projection found = projector.project(i, tally);
        tally.add(KEPT, found.kept);
        fill(staged[place_in_run(i)], found, options, tally);
    }
    store_staged<RUN * sizeof(Record)>(job.target.row<Record>(run.y) + run.x, staged, run.length * sizeof(Record));
    tally.add_to(job.counts + REDO * COUNTS);
}

template <class T, class Record>
__global__ void __launch_bounds__(THREADS)
reproject(const __grid_constant__ Batch<Job> batch, const __grid_constant__ Options options) {
    u32 tile;
    const Job& job = batch.find(tile);
    reproject_tile<T, Record, false>(job, options, tile);
}

// For the maps in which -1 turned out to be a value. See negatives.cuh.
template <class T, class Record>
__global__ void __launch_bounds__(THREADS)
redo_reproject(const __grid_constant__ Batch<Job> batch, const __grid_constant__ Options options, u32 blocks) {
    u32 block;
    const Job& job = batch.find(block);
    if (!has_both_negatives(job.negatives)) return;
    for_each_tile(block, blocks, count_tiles(job), [&](u32 tile) { reproject_tile<T, Record, true>(job, options, tile); });
}
