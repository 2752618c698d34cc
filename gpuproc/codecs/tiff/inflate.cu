// Inflates each deflated segment with PNG's inflater. Segments are small and many, so a block has few threads:
// more blocks then share a multiprocessor, and hide the time that each spends on its headers.
#include "codecs/png/inflate.cuh"
#include "codecs/tiff/decode.cuh"

constexpr u32 THREADS = 128;
constexpr u32 BLOCKS_AT_ONCE = 7;  // An eighth block would make registers spill.
static_assert(Inflater<THREADS>::Output::CHUNK == 1024, "decode_cuda.py leaves so much room after a segment");

__global__ void __launch_bounds__(THREADS, BLOCKS_AT_ONCE) tiff_inflate(TiffJob* jobs, u32 count) {
    __shared__ InflateShared<THREADS> shared;
    const Segment segment(jobs, count);
    const u32 skew = segment.skew();
    Inflater<THREADS> inflater = {
        shared, segment.source - skew, segment.source_size + skew, {shared.cells, segment.target, segment.size}};
    segment.reject_unless(inflater.run(skew));
}
