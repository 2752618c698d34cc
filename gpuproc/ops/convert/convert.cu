// Rewrites disparities from one encoding to another, a pixel a thread at a time: decode to f64, then encode.
// The target's type is a uniform branch, which costs nothing beside the memory traffic.
#include "stereo/disparity.cuh"

constexpr u32 THREADS = 256;
constexpr u32 TILE = 2048;

// STORED skips both codecs and only folds three channels into one.
enum Target : s32 { STORED, AS_U8, AS_U16, AS_S16, AS_F32, AS_F64 };

struct Tally {
    u64 unequal, misfits;
};

struct Job {
    Image source, target;
    Codec from, to;
    const u32* has_negatives;
    Tally* tally;
    s32 channels, kind;
};

template <class T>
__device__ inline bool write(const Job& job, s32 x, s32 y, f64 disparity) {
    bool misfit;
    job.to.store(job.target.row<T>(y), x, job.to.is_sintel ? 3 : 1, job.to.encode<T>(disparity, misfit));
    return misfit;
}

template <class T>
__global__ void __launch_bounds__(THREADS) recode(const __grid_constant__ Batch<Job> batch) {
    u32 tile;
    const Job& job = batch.find(tile);
    const u32 width = job.source.width;
    const u64 first = u64(tile) * TILE;
    const u32 first_y = first / width, first_x = first % width;
    const bool marks = marker_holds(job.has_negatives);
    bool unequal = false;
    u32 misfits = 0;
    for (u32 i = threadIdx.x; i < TILE; i += THREADS) {
        const u32 x = (first_x + i) % width, y = first_y + (first_x + i) / width;
        if (y >= u32(job.source.height)) break;
        const f64 stored = job.from.load(job.source.row<const T>(y), x, job.channels, unequal);
        if (job.kind == STORED) {
            if (job.from.is_sintel) job.target.row<s32>(y)[x] = s32(stored);
            else job.target.row<T>(y)[x] = T(stored);
            continue;
        }
        const f64 disparity = job.from.decode(stored, marks);
        switch (job.kind) {
            case AS_U8: misfits += write<u8>(job, x, y, disparity); break;
            case AS_U16: misfits += write<u16>(job, x, y, disparity); break;
            case AS_S16: misfits += write<s16>(job, x, y, disparity); break;
            case AS_F32: misfits += write<f32>(job, x, y, disparity); break;
            case AS_F64: misfits += write<f64>(job, x, y, disparity); break;
        }
    }
    misfits = warp_sum(misfits);
    unequal = __any_sync(ALL_LANES, unequal);
    if (threadIdx.x % WARP == 0) {
        if (misfits) atomicAdd(&job.tally->misfits, u64(misfits));
        if (unequal) atomicAdd(&job.tally->unequal, u64(1));
    }
}
