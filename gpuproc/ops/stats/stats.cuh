// The work of a launch: every block takes one tile of one image, and reads it in several loads.
#pragma once
#include "ops/measure/units.cuh"

constexpr u32 LOADS_PER_TILE = 4;  // cuda.py repeats it

struct StatsJob {
    Image image;
    Mask mask;
    u32 first_tile, tiles;
};

struct Work {
    StatsJob only;  // in place of `jobs`, if there is one
    const StatsJob* jobs;
    u32 count;
    void* parts;  // for each job, [channels][tiles]

    __device__ StatsJob job(u32 index) const {
        if (count == 1) return only;
        return jobs[index];
    }

    __device__ u32 index_of(u32 tile) const {
        u32 low = 0, high = count;
        while (high - low > 1) {
            const u32 middle = (low + high) / 2;
            if (jobs[middle].first_tile <= tile) low = middle;
            else high = middle;
        }
        return low;
    }
};

// The units of an image that a block's tile covers.
template <class Loaded>
struct Tile {
    u64 start, end;

    __device__ explicit Tile(const StatsJob& job) {
        const u64 units = u64((u32(job.image.width) + Loaded::PIXELS - 1) / Loaded::PIXELS) * job.image.height;
        start = u64(blockIdx.x - job.first_tile) * (LOADS_PER_TILE * Loaded::PER_BLOCK);
        end = min(units, start + LOADS_PER_TILE * Loaded::PER_BLOCK);
    }
};
