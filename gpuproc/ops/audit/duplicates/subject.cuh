// Whether two pictures on a plain ground show the same subject. verify_loops.py decides the same.
//
// There the outline is most of the texture, and two shirts or two charts have nearly the same one. So the levels and
// the colours must agree too. The margin is left out, and so is any one band of rows or columns: it may hold a caption.
#pragma once
#include "ops/audit/duplicates/features.cuh"

constexpr s32 MARGIN = 4, LEVEL_BAND = 5, COLOR_BAND = 8;
constexpr s32 LEAST_FOR_LEVELS = 97, LEAST_FOR_COLORS = 90, LEAST_FOR_GREY = 99;  // per cent
constexpr s32 LEAST_VARIANCE = 4;                                                 // Below it, there is only noise to compare.
constexpr s32 NEARLY_WHITE = 245, UNIT_GAIN = 256;

// x and y count 65536ths of the thumbnail's pixels.
template <int SIDE, class T>
__device__ inline s32 sample(const T* plane, s32 x, s32 y) {
    const auto scaled = [](s32 at) { return min(max(((at + 32768) * SIDE >> 5) - 32768, 0), ((SIDE - 1) << 16) - 1); };
    x = scaled(x), y = scaled(y);
    const T* corner = plane + (y >> 16) * SIDE + (x >> 16);
    const s32 right = x >> 8 & 255, lower = y >> 8 & 255;
    const s32 above = (256 - right) * corner[0] + right * corner[1], below = (256 - right) * corner[SIDE] + right * corner[SIDE + 1];
    return ((256 - lower) * above + lower * below + 32768) >> 16;
}

// Calls `visit(a, b)` with the two pictures' values along this lane's row, or its column if `axis` is 1.
template <int SIDE, class T, class Visit>
__device__ inline void along_line(const T* own, const T* other, const Warp& warp, s32 orientation, s32 axis, Visit visit) {
    const s32 line = threadIdx.x, last = (FINE - 1) << 16;
    if (line < MARGIN || line >= FINE - MARGIN) return;
#pragma unroll 1
    for (s32 at = MARGIN; at < FINE - MARGIN; ++at) {
        const s32 x = axis ? line : at, y = axis ? at : line, u = 2 * x + 1 - FINE, v = 2 * y + 1 - FINE;
        s32 across = (x << 16) + warp[0][0] + warp[0][1] * u + warp[0][2] * v;
        s32 down = (y << 16) + warp[1][0] + warp[1][1] * u + warp[1][2] * v;
        if (min(across, down) < 0 || max(across, down) > last) continue;
        if (orientation & 1) across = last - across;
        if (orientation & 2) down = last - down;
        visit(sample<SIDE>(own, x << 16, y << 16), orientation & 4 ? sample<SIDE>(other, down, across) : sample<SIDE>(other, across, down));
    }
}

// Each lane sums a line, and then judges the rest without the band that starts there. A correlation cannot tell
// red from pink, so with SAME_STRENGTH the measure is 2 ab / (aa + bb), which also falls if one picture is fainter.
template <int SIDE, int PLANES, int BAND, s32 PERCENT, bool SAME_STRENGTH, class T>
__device__ inline bool planes_agree(const T* own, const T* other, const Warp& warp, s32 orientation, s32 own_gain, s32 other_gain) {
#pragma unroll 1
    for (int axis = 0; axis < 2; ++axis) {
        s64 ab = 0, aa = 0, bb = 0, count = 0;
#pragma unroll 1
        for (int start = 0; start < PLANES * SIDE * SIDE; start += SIDE * SIDE) {
            s32 sums[6] = {};
            along_line<SIDE>(own + start, other + start, warp, orientation, axis, [&](s32 a, s32 b) {
                a = min(a * own_gain >> 8, 255), b = min(b * other_gain >> 8, 255);
                sums[0] += 1, sums[1] += a, sums[2] += b, sums[3] += a * b, sums[4] += a * a, sums[5] += b * b;
            });
#pragma unroll
            for (s32& sum : sums) {
                const s32 upto = warp_inclusive_sum(sum), end = __shfl_sync(ALL_LANES, upto, min(s32(threadIdx.x) + BAND, FINE) - 1);
                sum = __shfl_sync(ALL_LANES, upto, FINE - 1) - (end - upto + sum);
            }
            const s64 a = sums[1], b = sums[2];
            count = sums[0], ab += count * sums[3] - a * b, aa += count * sums[4] - a * a, bb += count * sums[5] - b * b;
        }
        const bool correlates =
            ab > 0 && (SAME_STRENGTH ? 200 * ab >= PERCENT * (aa + bb) : f64(100 * ab) * (100 * ab) >= f64(PERCENT * aa) * (PERCENT * bb));
        if (__any_sync(ALL_LANES, correlates || max(aa, bb) < LEAST_VARIANCE * count * count)) return true;
    }
    return false;
}

__device__ inline bool is_grey(const s8* colors) {
    s32 most = 0;
    for (s32 at = threadIdx.x; at < 2 * COLOR_CELLS * COLOR_CELLS; at += WARP) most = max(most, abs(s32(colors[at])));
    return __all_sync(ALL_LANES, most <= 1);
}

__device__ inline bool has_same_levels(const Fingerprint& own, const Fingerprint& other, const Warp& warp, s32 orientation) {
    // A white ground cannot be brightened with its subject, so the darker picture is brightened in the same way.
    s32 own_total = 0, other_total = 0;
    along_line<FINE>(own.thumbnail, other.thumbnail, warp, orientation, 0, [&](s32 a, s32 b) {
        if (max(a, b) < NEARLY_WHITE) own_total += a, other_total += b;
    });
    own_total = warp_sum(own_total) + 255, other_total = warp_sum(other_total) + 255;
    const s32 most = UNIT_GAIN * max(own_total, other_total);
    return planes_agree<FINE, 1, LEVEL_BAND, LEAST_FOR_LEVELS, false>(own.thumbnail, other.thumbnail, warp, orientation, most / own_total, most / other_total);
}

// A grey copy keeps its original's levels. A black or a grey product beside a red one does not.
__device__ inline bool has_same_colors(const Fingerprint& own, const Fingerprint& other, const Warp& warp, s32 orientation) {
    const s32 greys = s32(is_grey(own.colors)) + s32(is_grey(other.colors));
    if (greys == 0) return planes_agree<COLOR_CELLS, 2, COLOR_BAND, LEAST_FOR_COLORS, true>(own.colors, other.colors, warp, orientation, UNIT_GAIN, UNIT_GAIN);
    return greys == 2 || planes_agree<FINE, 1, LEVEL_BAND, LEAST_FOR_GREY, true>(own.thumbnail, other.thumbnail, warp, orientation, UNIT_GAIN, UNIT_GAIN);
}
