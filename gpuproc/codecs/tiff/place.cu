// Puts the rows of expanded or stored segments into the image, with a warp for each row of each segment.
//
// The horizontal predictor is undone by a prefix sum along the row, for each channel. The floating-point one
// (Adobe's TIFF Technical Note 3) splits a row into planes of bytes, the most significant first, and takes
// differences straight through them: so the same sum runs over the planes in turn, and keeps its totals.
#include "codecs/tiff/decode.cuh"

constexpr u32 THREADS = 128, PER_LANE = 4, MAX_CHANNELS = 4;
constexpr u32 HORIZONTAL = 2, FLOATING_POINT = 3;

struct Run {
    const u8* source;
    u8* target;
    u32 pixels, visible, channels;  // A tile may overhang the image.
    bool summed, big_endian;
};

// Stored segments may lie at any address.
template <class T, class Sum>
__device__ inline Sum load(const u8* at, bool whole, bool big_endian) {
    if (whole) return __ldg(reinterpret_cast<const T*>(at));
    Sum value = 0;
#pragma unroll
    for (u32 i = 0; i < sizeof(T); ++i) value = value << 8 | __ldg(at + (big_endian ? i : sizeof(T) - 1 - i));
    return value;
}

// The samples of the target are `stride` bytes apart.
template <class T, class Sum>
__device__ inline void place_samples(const Run& run, u32 stride, Sum (&totals)[MAX_CHANNELS]) {
    const bool whole = sizeof(T) == 1 || (!run.big_endian && u64(run.source) % sizeof(T) == 0);
    for (u32 start = 0; start < run.pixels; start += PER_LANE * WARP) {
        const u32 x = start + threadIdx.x % WARP * PER_LANE;
#pragma unroll
        for (u32 channel = 0; channel < MAX_CHANNELS; ++channel) {
            if (channel >= run.channels) break;
            const auto sample = [&](u32 i) { return (x + i) * run.channels + channel; };
            Sum values[PER_LANE];
#pragma unroll
            for (u32 i = 0; i < PER_LANE; ++i)
                values[i] = x + i < run.pixels ? load<T, Sum>(run.source + sample(i) * sizeof(T), whole, run.big_endian) : 0;
            Sum before = 0;
            if (run.summed) {
#pragma unroll
                for (u32 i = 1; i < PER_LANE; ++i) values[i] += values[i - 1];
                const Sum through = totals[channel] + warp_inclusive_sum(values[PER_LANE - 1]);
                before = through - values[PER_LANE - 1];
                totals[channel] = __shfl_sync(ALL_LANES, through, WARP - 1);
            }
#pragma unroll
            for (u32 i = 0; i < PER_LANE; ++i)
                if (x + i < run.visible) *reinterpret_cast<T*>(run.target + sample(i) * stride) = T(before + values[i]);
        }
    }
}

template <class T, class Sum>
__device__ inline void place_run(const Run& run) {
    Sum totals[MAX_CHANNELS] = {};
    place_samples<T>(run, sizeof(T), totals);
}

__device__ inline void place_planes(Run run, u32 planes) {
    u32 totals[MAX_CHANNELS] = {};
    run.target += planes;
    for (u32 plane = 0; plane < planes; ++plane, run.source += run.pixels * run.channels) {
        --run.target;
        place_samples<u8>(run, planes, totals);
    }
}

__global__ void __launch_bounds__(THREADS) tiff_place(const TiffJob* jobs, u32 count) {
    const u64 number = u64(blockIdx.x) * (THREADS / WARP) + threadIdx.x / WARP;
    const TiffJob job = find_job(jobs, count, number, [](const TiffJob& each) { return each.first_run; });
    const u32 across = (job.image.width + job.segment_width - 1) / job.segment_width, own = number - job.first_run;
    const u32 y = own / across, column = own % across, x = column * job.segment_width;
    if (job.rejected || y >= job.image.height) return;

    const u32 segment = y / job.segment_height * across + column;
    const u8* const bytes = job.expanded ? job.expanded + segment * job.room : job.file + job.extents[segment].offset;
    const u32 visible = min(job.segment_width, job.image.width - x);
    const bool in_planes = job.predictor == FLOATING_POINT;
    const Run run = {bytes + u64(y % job.segment_height) * job.run_bytes(),
                     job.image.row<u8>(y) + x * job.channels * job.sample_bytes,
                     in_planes ? job.segment_width : visible,
                     visible,
                     job.channels,
                     in_planes || job.predictor == HORIZONTAL,
                     job.big_endian != 0};
    if (in_planes || job.sample_bytes == 1) place_planes(run, job.sample_bytes);
    else if (job.sample_bytes == 2) place_run<u16, u32>(run);
    else if (job.sample_bytes == 4) place_run<u32, u32>(run);
    else place_run<u64, u64>(run);
}
