// Another element type and other channels, a pixel a thread at a time, as loops.py does it. Values travel as
// f64, which holds every type and every product of 16 bits exactly. All branches but those on NaN are uniform.
#include "cuda/common.cuh"

constexpr u32 THREADS = 256;
constexpr u32 TILE = 2048;

// Positions in ELEMENT_TYPES.
enum Type : s32 { AS_U8, AS_S8, AS_U16, AS_S16, AS_S32, AS_F32, AS_F64 };

// `Change` of pixels.py. `before` and `after` count channels.
struct Change {
    f64 black, white, clear, opaque, low, high, least_weight, background[3], nodata, marker, beside_marker;
    s32 before, after, maps, with_holes, checks_ids;
    Type type;

    __device__ f64 mapped(f64 value, f64 from, f64 to) const {
        if (value != value) return type >= AS_F32 ? value : low;
        const f64 scaled = __dmul_rn(min(max(value, from), to) - from, high - low) / (to - from);
        return type >= AS_F32 ? scaled : rint(scaled) + low;
    }

    __device__ f64 laid_over(f64 value, f64 under, f64 alpha) const {
        const f64 span = high - low, cover = (alpha < low ? low : alpha > high ? high : alpha) - low;
        const f64 mixed = __dadd_rn(__dmul_rn(value, cover < least_weight ? least_weight : cover), __dmul_rn(under, span - cover)) / span;
        return type >= AS_F32 ? mixed : rint(mixed);
    }

    // True if the new type holds the value exactly.
    __device__ bool holds(f64 id) const {
        return type >= AS_F32 ? f64(f32(id)) == id || id != id : min(max(rint(id), low), high) == id;
    }

    __device__ bool is_hole(f64 stored, s32 channel) const { return channel < with_holes && (stored == nodata || stored != stored); }

    __device__ f64 marked(f64 value, bool is_hole) const { return is_hole ? marker : value == marker ? beside_marker : value; }

    __device__ f64 gray(const f64 (&color)[3]) const {
        const f64 sum = __dadd_rn(__dadd_rn(__dmul_rn(19595.0, color[0]), __dmul_rn(38470.0, color[1])), __dmul_rn(7471.0, color[2]));
        return type >= AS_F32 ? sum / 65536 : floor(sum / 65536 + 0.5);
    }
};

struct Job {
    Image source, target;
    u64* tally;  // values out of range, and NaNs; null unless the change `counts`
};

template <class T>
__device__ inline void store(const Image& image, s64 x, s64 y, s32 channels, const f64 (&color)[3], f64 alpha) {
    T* pixel = image.row<T>(y) + x * channels;
    pixel[0] = T(color[0]);
    if (channels >= 3) pixel[1] = T(color[1]), pixel[2] = T(color[2]);
    if (channels % 2 == 0) pixel[channels - 1] = T(alpha);
}

template <class T>
__global__ void __launch_bounds__(THREADS) change_pixels(const __grid_constant__ Batch<Job> batch, const Change change) {
    u32 tile;
    const Job& job = batch.find(tile);
    const u32 width = job.source.width;
    const u64 first = u64(tile) * TILE;
    const u32 first_y = first / width, first_x = first % width;
    const bool is_color = change.before >= 3, has_alpha = change.before % 2 == 0, flattens = has_alpha && change.after % 2;
    u32 outside = 0, nans = 0;
    const auto read = [&](T stored, s32 channel, f64 from, f64 to) -> f64 {
        if (change.checks_ids) {
            const bool fits = change.holds(stored);
            outside += !fits;
            return fits ? f64(stored) : change.low;
        }
        if (change.is_hole(stored, channel)) return change.low;
        if constexpr (T(0.5) != 0) {
            outside += ((stored < change.clear) | (stored > change.opaque)) & (change.maps || stored - stored == 0);
            nans += stored != stored;
        }
        return change.maps ? change.mapped(stored, from, to) : f64(stored);
    };
    for (u32 i = threadIdx.x; i < TILE; i += THREADS) {
        const u32 x = (first_x + i) % width, y = first_y + (first_x + i) / width;
        if (y >= u32(job.source.height)) break;
        const T* pixel = job.source.row<const T>(y) + u64(x) * change.before;
        const T stored[4] = {pixel[0], pixel[is_color], pixel[2 * is_color], pixel[change.before - 1]};
        f64 color[3];
#pragma unroll
        for (int c = 0; c < 3; ++c) color[c] = c && !is_color ? color[0] : read(stored[c], c, change.black, change.white);
        f64 alpha = has_alpha ? read(stored[3], change.before - 1, change.clear, change.opaque) : change.high;
        if (flattens) {
#pragma unroll
            for (int c = 0; c < 3; ++c) color[c] = change.laid_over(color[c], change.background[c], alpha);
        }
        if (change.after < 3 && (is_color || flattens)) color[0] = change.gray(color);
        if (change.with_holes) {
            bool holes[3];
#pragma unroll
            for (int c = 0; c < 3; ++c) holes[c] = change.is_hole(stored[c], 0);
            if (change.after < 3) holes[0] |= holes[1] | holes[2];
#pragma unroll
            for (int c = 0; c < 3; ++c) color[c] = change.marked(color[c], holes[c]);
            if (has_alpha && change.with_holes == change.before) alpha = change.marked(alpha, change.is_hole(stored[3], 0));
        }
        switch (change.type) {
            case AS_U8: store<u8>(job.target, x, y, change.after, color, alpha); break;
            case AS_S8: store<s8>(job.target, x, y, change.after, color, alpha); break;
            case AS_U16: store<u16>(job.target, x, y, change.after, color, alpha); break;
            case AS_S16: store<s16>(job.target, x, y, change.after, color, alpha); break;
            case AS_S32: store<s32>(job.target, x, y, change.after, color, alpha); break;
            case AS_F32: store<f32>(job.target, x, y, change.after, color, alpha); break;
            case AS_F64: store<f64>(job.target, x, y, change.after, color, alpha); break;
        }
    }
    if (!job.tally) return;
    outside = warp_sum(outside), nans = warp_sum(nans);
    if (threadIdx.x % WARP == 0) {
        if (outside) atomicAdd(job.tally, u64(outside));
        if (nans) atomicAdd(job.tally + 1, u64(nans));
    }
}
