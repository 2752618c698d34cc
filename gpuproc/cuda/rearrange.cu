// Gathers an image from any strided layout: flips, quarter turns, byte swaps and other libraries' views.
// Each thread assembles one 16-byte word of the output, so the stores are always coalesced.
#include "cuda/common.cuh"

constexpr int THREADS = 256;

struct RearrangeJob {
    const u8* origin;
    s64 row_stride, pixel_stride, channel_stride;
    Image target;
    s32 channels, swap_bytes;
};

__device__ inline u8 swapped(u8 value) { return value; }
__device__ inline u16 swapped(u16 value) { return u16(value << 8 | value >> 8); }
__device__ inline u32 swapped(u32 value) { return __byte_perm(value, 0, 0x0123); }
__device__ inline u64 swapped(u64 value) { return u64(swapped(u32(value))) << 32 | swapped(u32(value >> 32)); }

template <class T>
__global__ void __launch_bounds__(THREADS) rearrange(const __grid_constant__ Batch<RearrangeJob> batch) {
    constexpr int PER_WORD = 16 / sizeof(T);
    u32 tile;
    const RearrangeJob& job = batch.find(tile);
    const s64 words_per_row = (s64(job.target.width) * job.channels + PER_WORD - 1) / PER_WORD;
    const s64 index = s64(tile) * THREADS + threadIdx.x;
    const s64 y = index / words_per_row, word = index % words_per_row;
    if (y >= job.target.height) return;

    s64 x = word * PER_WORD / job.channels;
    int channel = int(word * PER_WORD % job.channels);
    union {
        T elements[PER_WORD];
        uint4 whole;
    } gathered = {};
#pragma unroll
    for (int i = 0; i < PER_WORD; ++i) {
        if (x < job.target.width) {
            const T value = *reinterpret_cast<const T*>(
                job.origin + y * job.row_stride + x * job.pixel_stride + channel * job.channel_stride);
            gathered.elements[i] = job.swap_bytes ? swapped(value) : value;
        }
        if (++channel == job.channels) channel = 0, ++x;
    }
    job.target.row<uint4>(y)[word] = gathered.whole;
}
