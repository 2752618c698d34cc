// What the kernels of the TIFF decoder share. A segment is a strip or a tile.
#pragma once
#include "codecs/tiff/jobs.cuh"

// Within the file: the worker has checked that.
struct Extent {
    u64 offset, size;
};

struct TiffJob {
    const u8* file;
    const Extent* extents;
    u8* expanded;  // `room` bytes for each segment, or null if the file is not compressed.
    u64 room;
    u64 first_segment;  // Among the jobs of its compression.
    u64 first_run;      // Among all jobs. A run is one row of one segment.
    Image image;
    u32 segment_width, segment_height, channels, sample_bytes;
    u32 predictor, big_endian, tiled;
    u32 rejected;  // The host's decoder then reports the cause.

    __device__ u32 run_bytes() const { return segment_width * channels * sample_bytes; }
};

// The compressed segment that this block expands. Both its sizes are under 2^24.
struct Segment {
    TiffJob& job;
    const u8* source;
    u8* target;
    u32 source_size, size;

    __device__ Segment(TiffJob* jobs, u32 count)
        : job(find_job(jobs, count, blockIdx.x, [](const TiffJob& each) { return each.first_segment; })) {
        const u32 index = blockIdx.x - job.first_segment;
        source = job.file + job.extents[index].offset, source_size = job.extents[index].size;
        target = job.expanded + index * job.room;
        const u32 rows_left = job.image.height - index * job.segment_height;
        size = job.run_bytes() * (job.tiled ? job.segment_height : min(job.segment_height, rows_left));
    }

    // How far `source` is past a word boundary.
    __device__ u32 skew() const { return u64(source) % 4; }

    __device__ void reject_unless(bool whole) const {
        if (!whole && threadIdx.x == 0) atomicOr(&job.rejected, 1u);
    }
};
