// What the matcher's kernels share. rules.py has the method, and explains these numbers.
#pragma once
#include "cuda/common.cuh"

constexpr s32 CONTRAST_STEP = 4, REACH_X = 6, REACH_Y = 5;
constexpr u32 COST_SCALE = 62, MOST_COST = 26, OUTSIDE_COST = 20, LEAST_SIMILAR = 4;
constexpr u32 P1_IN_ROW = 16, P1_BETWEEN_ROWS = 11, P2 = 120;
constexpr u32 SUM_SHIFT = 3, INDEX_BITS = 9;
constexpr s32 SUBPIXELS = 16, HOLE = 0xffff;
constexpr s32 FRACTION_STEP = 2, MEDIAN_STEP = 3;
constexpr s32 PROBE_COLUMNS = 16, PROBE_ROWS = 8, PROBE_STEP = 4, PROBE_ROWS_APART = 16, PROBE_ZERO = 1 << 15;

constexpr s32 THREADS = 128;
// The kernels with a thread for each pixel take tiles of a warp's width.
constexpr s32 TILE_ROWS = 8, TILE_THREADS = WARP * TILE_ROWS;
// In the volumes, a thread has this many disparities of a pixel.
constexpr s32 CHUNK = 16;

struct View {
    Image image;
    s32 channels, is_16_bit;

    __device__ u32 grey(s32 x, s32 y) const {
        return is_16_bit ? weighted(image.row<const u16>(y) + x * channels) >> 8 : weighted(image.row<const u8>(y) + x * channels);
    }

    template <class T>
    __device__ u32 weighted(const T* pixel) const {
        return channels < 3 ? 256 * pixel[0] : 77 * pixel[0] + 150 * pixel[1] + 29 * pixel[2];
    }
};

struct Contrast {
    u64 total;
    u32 mean;
};

// One pair, or one band of its rows.
struct Job {
    View left_view, right_view;
    Image target;
    Contrast* contrast;
    u32* probes;
    u8* planes;
    u8* volumes;
    // For a band: where the paths that go down carry on, and where those that go up arrive. Else null.
    uint4 *down_states, *up_states;
    // `pitch` is the length of a row in the planes and the volumes: a multiple of 16, and 3 more than the width.
    s32 pitch, least, count, paths;
    s32 first_row, rows;

    __device__ s32 width() const { return target.width; }
    __device__ s32 height() const { return target.height; }
    __device__ s32 chunks() const { return (count + CHUNK - 1) / CHUNK; }
    // The threads that share a pixel are a power of two.
    __device__ s32 lane_bits() const { return 32 - __clz(chunks() - 1); }

    template <class T>
    __device__ T* plane(s32 bytes_before) const { return reinterpret_cast<T*>(planes + u64(bytes_before) * pitch * height()); }
    __device__ u32* left() const { return plane<u32>(0); }
    // It is shifted so that `find_costs` reads whole 16-byte words.
    __device__ s32 right_shift() const { return least & 3; }
    __device__ u32* right() const { return plane<u32>(4) + right_shift(); }
    __device__ u32* masks() const { return plane<u32>(8); }
    __device__ u32* chosen_right() const { return plane<u32>(12); }
    __device__ u16* chosen() const { return plane<u16>(16); }
    __device__ u16* grey() const { return plane<u16>(18); }
    __device__ u16* weights() const { return plane<u16>(20); }
    __device__ u16* values() const { return plane<u16>(22); }
    __device__ u8* penalties(s32 path) const { return plane<u8>(24 + path); }
    // From the median on, three planes have a second use.
    __device__ u32* parents() const { return masks(); }
    __device__ u32* sizes() const { return chosen_right(); }
    __device__ u16* medians() const { return chosen(); }

    // A byte for each cost, and then half a byte for each path.
    __device__ uint4* costs() const { return reinterpret_cast<uint4*>(volumes); }
    __device__ uint2* sums(s32 path) const { return reinterpret_cast<uint2*>(volumes) + u64(2 + path) * rows * pitch * chunks(); }
};

struct Direction {
    s32 dx, dy;
};

__device__ inline Direction direction_of(s32 path) {
    const s32 sign = path % 2 ? -1 : 1, half = path / 2;
    return {half == 1 ? 0 : half == 3 ? -sign : sign, half ? sign : 0};
}

// This thread's pixel in a tile. It may lie outside the image.
struct Pixel {
    s32 x, y;
    u32 at;
    bool is_inside;

    __device__ Pixel(const Job& job, u32 tile) {
        const u32 across = (job.pitch + WARP - 1) / WARP;
        x = tile % across * WARP + threadIdx.x % WARP, y = tile / across * TILE_ROWS + threadIdx.x / WARP;
        at = y * job.pitch + x, is_inside = x < job.width() && y < job.height();
    }
};

__device__ inline s32 clamped(s32 value, s32 size) { return min(max(value, 0), size - 1); }
