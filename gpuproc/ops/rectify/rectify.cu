// Each new pixel is sampled where its ray meets the raw frame. The places are rounded to 1/1024 of a pixel,
// so that the last bits of the two devices' arithmetic do not reach the result.
#include "ops/geometry/sampler.cuh"
#include "ops/pixels/tabled.cuh"

constexpr f64 MAP_ONE = 1024, FAR = (1 << 20) + 1;

using MapEntry = Vector<s32, 2>;

// `View` of rectification.py, and `Lens.pixels` of lenses.py.
struct Lens {
    f64 to_ray[3][3];
    f64 fx, fy, cx, cy;
    f64 k[12];
    f64 is_fisheye;

    __device__ MapEntry place(s32 column, s32 row) const {
        const auto along = [&](s32 axis) { return to_ray[axis][0] * column + (to_ray[axis][1] * row + to_ray[axis][2]); };
        const f64 z = along(2), x = along(0) / z, y = along(1) / z, square = x * x + y * y;
        f64 scale, across = 0, down = 0;
        if (is_fisheye) {
            const f64 radius = sqrt(square), angle = atan(radius), a = angle * angle;
            scale = angle * (1 + a * (k[0] + a * (k[1] + a * (k[2] + a * k[3])))) / fmax(radius, 1e-300);
        } else {
            scale = (1 + square * (k[0] + square * (k[1] + square * k[4]))) /
                    (1 + square * (k[5] + square * (k[6] + square * k[7])));
            across = k[2] * (2 * x * y) + 2 * k[3] * x * x + square * (k[3] + k[8] + square * k[9]);
            down = k[3] * (2 * x * y) + 2 * k[2] * y * y + square * (k[2] + k[10] + square * k[11]);
        }
        const auto fixed = [&](f64 place) { return s32(rint((z > 0 && fabs(place) < FAR ? place : -FAR) * MAP_ONE)); };
        return {{fixed(fx * (x * scale + across) + cx), fixed(fy * (y * scale + down) + cy)}};
    }
};

__global__ void __launch_bounds__(256) make_map(const __grid_constant__ Lens lens, MapEntry* map, s32 width, s32 height) {
    const s64 at = s64(blockIdx.x) * blockDim.x + threadIdx.x;
    if (at < s64(width) * height) map[at] = lens.place(s32(at % width), s32(at / width));
}

struct RectifyJob {
    Image source, target;
    const MapEntry* map;  // Null if it is not kept.
    Lens lens;
};

// Samples a job's pixels, and calls `then(x, y, pixel)` for those that lie in the raw frame.
template <class T, class Then>
__device__ inline void remap(const Table<RectifyJob>& table, const Sampling& how, Then then) {
    const RectifyJob& job = table.job();
    const Image source = job.source, target = job.target;
    const MapEntry* map = job.map;
    table.for_own_pixels(target.width, target.height, [&](s64 x, s32 y) {
        const MapEntry entry = map ? map[y * s64(target.width) + x] : job.lens.place(s32(x), y);
        const Place place(entry.at[0] / MAP_ONE + 0.5, entry.at[1] / MAP_ONE + 0.5);
        T* pixel = target.row<T>(y) + x * how.channels;
        sample<T, false>(source, place, how, pixel);
        if (place.is_in(source)) then(x, y, pixel);
    });
}

template <class T>
__global__ void __launch_bounds__(PIXELWISE_THREADS)
    rectify(const Table<RectifyJob> table, const __grid_constant__ Sampling how) {
    remap<T>(table, how, [](s64, s32, T*) {});
}

// A pixel's ray is 1 long on the new axis, so its z is the raw depth over the new one.
template <class T>
__global__ void __launch_bounds__(PIXELWISE_THREADS)
    rectify_depths(const Table<RectifyJob> table, const __grid_constant__ Sampling how, const Holes holes, u32* lost) {
    const f64* to_z = table.job().lens.to_ray[2];
    u32 misfits = 0;
    remap<T>(table, how, [&](s64 x, s32 y, T* depths) {
        const f64 z = __dmul_rn(to_z[0], x) + (__dmul_rn(to_z[1], y) + to_z[2]);
        for (s32 c = 0; c < how.channels; ++c)
            if (depths[c] > 0 && holes.is_valid(depths[c])) depths[c] = holes.settle<T>(depths[c] / z, misfits);
    });
    if (misfits) atomicAdd(lost + table.index(), misfits);
}
