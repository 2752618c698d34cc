// PSNR, SSIM and the greatest difference of a pair, in one pass that writes nothing but a tally for each tile.
//
// A thread has one channel of one column, and a block goes down its tile SIDE rows at a time. It stages their sums
// and differences in shared memory. From there a thread adds up its window's row, and it keeps the last SIDE such
// sums in registers, which give the whole window's. windows.py has the formula.
#include "ops/pixels/runs.cuh"
#include "stereo/disparity.cuh"

constexpr s32 THREADS = 256, ROUNDS = 16, MOST_SIDE = 11;
constexpr u32 RUN = 512;

struct Layout {
    s32 type, channels;
    f64 weights[MOST_SIDE];
};

// The bits of a float16.
enum class Half : u16 {};

__device__ inline f32 widened(Half half) {
    const u32 bits = u32(half), size = (bits & 0x7fff) << 13, sign = bits >> 15 << 31;
    return (bits & 0x7c00) == 0x7c00 ? __uint_as_float(sign | size | 0x7f800000) : __uint_as_float(sign | size) * 0x1p112f;
}

template <class T>
__device__ inline T widened(T value) { return value; }

// Calls `work.read<T>()` for the type at that place in TYPES.
template <class Work>
__device__ inline void with_type(s32 type, Work& work) {
    switch (type) {
        case 0: return work.template read<u8>();
        case 1: return work.template read<s8>();
        case 2: return work.template read<u16>();
        case 3: return work.template read<s16>();
        case 4: return work.template read<u32>();
        case 5: return work.template read<s32>();
        case 6: return work.template read<u64>();
        case 7: return work.template read<s64>();
        case 8: return work.template read<Half>();
        case 9: return work.template read<f32>();
        default: return work.template read<f64>();
    }
}

// NaN equals NaN, and is infinitely far from any other value.
template <class Sum, class T>
__device__ inline Sum distance(T a, T b) {
    if constexpr (IS_FLOAT<T>) {
        const f64 size = fabs(f64(a) - f64(b));
        return a == b || (a != a && b != b) ? 0.0 : size == size ? size : __longlong_as_double(0x7ffll << 52);
    } else if constexpr (sizeof(T) < 4) {
        return abs(s32(a) - s32(b));
    } else {
        return a > b ? u64(a) - u64(b) : u64(b) - u64(a);
    }
}

template <class Sum, class T>
__device__ inline Sum finite_or_zero(T value) {
    if constexpr (IS_FLOAT<T>) return is_finite(value) ? value : 0;
    else return value;
}

struct Tally {
    f64 ssim, squares, most, differing;

    __device__ void add(const Tally& other) {
        ssim += other.ssim, squares += other.squares, differing += other.differing;
        most = fmax(most, other.most);
    }

    __device__ void add_up_warp() {
        for (s32 step = WARP / 2; step; step /= 2) {
            const auto other = [=](f64 value) { return __shfl_xor_sync(ALL_LANES, value, step); };
            add({other(ssim), other(squares), other(most), other(differing)});
        }
    }
};

struct Job {
    Image image, reference;
    Tally* tallies;
    f64 k1, k2;
    u32 across, down;  // the number of tiles
};

template <class Sum>
struct alignas(2 * sizeof(Sum)) Staged {
    Sum plus, minus;
};

template <class Sum>
struct Moments {
    Sum s, d, ss, dd;

    __device__ void add(const Moments& other, Sum weight) {
        s += weight * other.s, d += weight * other.d, ss += weight * other.ss, dd += weight * other.dd;
    }

    // Whole sums are exact, so f32 is enough for what follows them.
    template <class Real>
    __device__ Real ssim(Sum total, Real k1, Real k2) const {
        const Sum s2 = s * s, d2 = d * d, p = total * ss - s2, q = total * dd - d2;
        return (Real(s2 - d2) + k1) * (Real(p - q) + k2) / ((Real(s2 + d2) + k1) * (Real(p + q) + k2));
    }
};

// A thread's column of a tile. Each `read` stages the next SIDE rows, and counts their differences.
template <class Sum, s32 SIDE>
struct Column {
    const Job& job;
    Staged<Sum>* staged;
    const s64 at;
    const s32 last_row, counted_end;
    s32 y;
    Sum squares = 0, most = 0;
    u32 differs = 0;  // a bit for each of the staged rows

    template <class T>
    __device__ void read() {
        T loaded[SIDE][2];  // all before any is used
#pragma unroll
        for (s32 row = 0; row < SIDE; ++row) {
            loaded[row][0] = job.image.row<const T>(y + min(row, last_row - y))[at];
            loaded[row][1] = job.reference.row<const T>(y + min(row, last_row - y))[at];
        }
        differs = 0;
#pragma unroll
        for (s32 row = 0; row < SIDE; ++row) {
            const auto a = widened(loaded[row][0]), b = widened(loaded[row][1]);
            const Sum size = row < counted_end - y ? distance<Sum>(a, b) : 0;
            squares += size * size;
            most = max(most, size);
            differs |= u32(size != 0) << row;
            const Sum ours = finite_or_zero<Sum>(a), theirs = finite_or_zero<Sum>(b);
            staged[row * THREADS] = {ours + theirs, ours - theirs};
        }
        y += min(SIDE, last_row - y);
    }
};

// `Sum` is s32 for bytes under the uniform window, and else f64. Only the window of MOST_SIDE has weights.
template <class Sum, s32 SIDE>
__global__ void __launch_bounds__(THREADS) compare_tiles(const __grid_constant__ Batch<Job> batch,
                                                         const __grid_constant__ Layout layout) {
    using Real = decltype(Sum() + f32());
    constexpr bool IS_WEIGHTED = SIDE == MOST_SIDE;
    __shared__ Staged<Sum> staged[SIDE * THREADS];
    __shared__ u32 differing_rows[THREADS];
    __shared__ Tally of_warps[THREADS / WARP];
    u32 tile;
    const Job& job = batch.find(tile);
    const s32 thread = threadIdx.x, channels = layout.channels, width = job.image.width;

    // A tile counts the differences up to where the next one starts, and the last one counts the rest.
    const s32 own_columns = THREADS / channels - SIDE + 1, own_rows = ROUNDS * SIDE - SIDE + 1;
    const s32 left = tile % job.across * own_columns, top = tile / job.across * own_rows, column = thread / channels;
    const s32 rows = min(job.image.height - top, ROUNDS * SIDE);
    const s32 counted_columns = tile % job.across + 1 == job.across ? width - left : own_columns;
    const s32 counted_rows = column >= counted_columns ? 0 : tile / job.across + 1 == job.down ? rows : own_rows;
    const bool has_window = column < own_columns && column + SIDE <= width - left;
    const bool is_first_channel = thread % channels == 0;
    // Places beyond the image repeat its edge, so that no load needs a condition.
    const s64 at = min(s64(left) * channels + thread, s64(width) * channels - 1);
    const Real k1 = job.k1, k2 = job.k2;
    const auto weight = [&](s32 tap) { return IS_WEIGHTED ? Sum(layout.weights[tap]) : Sum(1); };

    Moments<Sum> last_rows[SIDE] = {};
    Column<Sum, SIDE> own = {job, staged + thread, at, top + rows - 1, top + counted_rows, top};
    u32 differing = 0;
    f64 ssim = 0;
#pragma unroll 1
    for (s32 first = 0; first < rows; first += SIDE) {
        if constexpr (IS_FLOAT<Sum>) with_type(layout.type, own);
        else own.template read<u8>();
        differing_rows[thread] = own.differs;
        __syncthreads();
        if (is_first_channel && counted_rows) {
            u32 differs = 0;
            for (s32 channel = 0; channel < channels; ++channel) differs |= differing_rows[thread + channel];
            differing += __popc(differs);
        }
        if (has_window) {
#pragma unroll
            for (s32 row = 0; row < SIDE; ++row) {
                Moments<Sum> across = {}, whole = {};
#pragma unroll
                for (s32 tap = 0; tap < SIDE; ++tap) {
                    const Staged<Sum> pixel = staged[row * THREADS + thread + tap * channels];
                    const Sum plus = weight(tap) * pixel.plus, minus = weight(tap) * pixel.minus;
                    across.add({plus, minus, plus * pixel.plus, minus * pixel.minus}, 1);
                }
                last_rows[row] = across;
#pragma unroll
                for (s32 tap = 0; tap < SIDE; ++tap) whole.add(last_rows[(row + 1 + tap) % SIDE], weight(tap));
                const Real found = whole.ssim(IS_WEIGHTED ? 1 : SIDE * SIDE, k1, k2);
                if (SIDE - 1 <= first + row && first + row < rows) ssim += found;
            }
        }
        __syncthreads();
    }

    Tally tally = {ssim, f64(own.squares), f64(own.most), f64(differing)};
    tally.add_up_warp();
    if (thread % WARP == 0) of_warps[thread / WARP] = tally;
    __syncthreads();
    if (thread) return;
    for (u32 warp = 1; warp < THREADS / WARP; ++warp) tally.add(of_warps[warp]);
    job.tallies[tile] = tally;
}

// What `Compare.report` takes.
struct Totals {
    f64 ssim, mean_square, most, differing, range;
};

struct TotalJob {
    const Tally* tallies;
    Totals* totals;
    u64 tiles;
    f64 windows, values, range;
};

// A warp for each pair. It adds in a fixed order, so that results are repeatable.
__global__ void __launch_bounds__(WARP) compare_totals(const __grid_constant__ Batch<TotalJob> batch) {
    u32 block;
    const TotalJob& job = batch.find(block);
    Tally tally = {};
#pragma unroll 4
    for (u64 tile = threadIdx.x; tile < job.tiles; tile += WARP) tally.add(job.tallies[tile]);
    tally.add_up_warp();
    if (threadIdx.x == 0)
        *job.totals = {tally.ssim / job.windows, tally.squares / job.values, tally.most, tally.differing, job.range};
}

struct DrawJob {
    Image image, reference, picture;
    f64 gain;
};

// Finds the greatest difference among the channels of one pixel.
struct PixelPair {
    const DrawJob& job;
    const s64 x;
    const s32 y, channels;
    f64 most = 0;

    template <class T>
    __device__ void read() {
        const T *ours = job.image.row<const T>(y), *theirs = job.reference.row<const T>(y);
        for (s64 at = x * channels; at < (x + 1) * channels; ++at)
            most = fmax(most, distance<f64>(widened(ours[at]), widened(theirs[at])));
    }
};

// As pictures.py. `palette` is three bytes a colour.
__global__ void __launch_bounds__(THREADS) draw_differences(const __grid_constant__ Batch<DrawJob> batch,
                                                            const __grid_constant__ Layout layout, const u8* palette) {
    u32 tile;
    const DrawJob& job = batch.find(tile);
    const Run run = find_run<THREADS, RUN>(tile, job.image.width, job.image.height);
    for (s64 x = run.x + threadIdx.x % WARP; x < s64(run.x) + run.length; x += WARP) {
        PixelPair pair = {job, x, run.y, layout.channels};
        with_type(layout.type, pair);
        const s32 exponent = (__double2hiint(pair.most * job.gain) >> 20) - 1023;
        const s32 color = pair.most > 0 ? min(max(exponent, -1), 8) + 2 : 0;
        for (u32 channel = 0; channel < 3; ++channel) job.picture.row<u8>(run.y)[3 * x + channel] = palette[3 * color + channel];
    }
}
