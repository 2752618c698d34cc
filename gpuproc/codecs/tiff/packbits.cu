// Expands each PackBits segment (TIFF 6.0, section 9) with a warp: the lanes follow the packets together, and
// share each one's bytes.
#include "codecs/tiff/decode.cuh"

constexpr u32 NO_OPERATION = 128;

__device__ inline bool unpack(const Segment& segment) {
    u32 from = 0, to = 0;
    while (from < segment.source_size) {
        const u32 head = __ldg(segment.source + from++);
        if (head == NO_OPERATION) continue;
        const bool repeats = head > NO_OPERATION;
        const u32 length = repeats ? 257 - head : head + 1, taken = repeats ? 1 : length;
        if (taken > segment.source_size - from || length > segment.size - to) return false;
        for (u32 i = threadIdx.x; i < length; i += WARP)
            segment.target[to + i] = __ldg(segment.source + from + (repeats ? 0 : i));
        from += taken, to += length;
    }
    return to == segment.size;
}

__global__ void __launch_bounds__(WARP) tiff_packbits(TiffJob* jobs, u32 count) {
    const Segment segment(jobs, count);
    segment.reject_unless(unpack(segment));
}
