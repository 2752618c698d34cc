// Correlation with one kernel of any size.
//
// A row of interleaved channels is taken as a row of elements, in which a kernel's columns lie `channels`
// apart. Each thread owns a strip of outputs, one above the other, so a warp reads shared memory without
// conflicts and writes whole lines. The kernel is cut into patches; for each, the block stages the pixels
// under it, and every value that a thread then reads feeds up to 16 multiply-adds in registers.
//
// Sums are nested (column, patch, kernel), which keeps float32 accurate for a million taps. cpu.py
// adds in the same order, so that both devices give the same bits.
#include "cuda/common.cuh"
#include "ops/pixels/border.cuh"

constexpr int THREADS = 256;
constexpr int TILE_WIDTH = 128;
constexpr int STRIPS = THREADS / TILE_WIDTH;
constexpr int MAX_PATCH_WIDTH = 40;
constexpr int MAX_HALO = 60;
constexpr int STAGE_PITCH = TILE_WIDTH + MAX_HALO + 4;

// The height of a thread's strip, and the greatest height of a patch.
template <class Real>
constexpr int ROWS = 64 / sizeof(Real);

// Positions in elements.ELEMENT_TYPES.
enum Element : s32 { U8, S8, U16, S16, S32, F32, F64 };
enum Reduction : s32 { NONE, MAX, MAX_ABS, ARGMAX };

// Widths count pixels. `best` holds the greatest response so far, when a bank is reduced.
struct Job {
    Image source, target, best;
    s32 channels;
    Element source_type, target_type;
};

// `taps` is [band of ROWS rows][column][row in the band]; `index` is the kernel's place in its bank.
struct Pass {
    const u8* taps;
    f64 border_value;
    s32 width, height, border;
    Reduction reduction;
    s32 index;
};

template <class T>
struct alignas(sizeof(T) == 8 ? 16 : 4 * sizeof(T)) Quad {
    T at[4];
};

// Elements of the source, which may lie outside it. `left` is a multiple of 4.
struct Window {
    s32 left, top, width, height;
};

// Calls `function<T, Real>` for the element type. Only doubles are wide enough for S32 and F64.
// A macro, because NVRTC takes a generic lambda for host code.
#define CALL_WITH_TYPE(type, function, ...)                 \
    do {                                                    \
        if (type == F32) function<f32>(__VA_ARGS__);        \
        else if (type == U8) function<u8>(__VA_ARGS__);     \
        else if (type == U16) function<u16>(__VA_ARGS__);   \
        else if constexpr (sizeof(Real) == 4) {             \
            if (type == S8) function<s8>(__VA_ARGS__);      \
            else function<s16>(__VA_ARGS__);                \
        } else if (type == S32) function<s32>(__VA_ARGS__); \
        else function<f64>(__VA_ARGS__);                    \
    } while (false)

// A thread copies four elements from every fifth row: all its plain loads are in flight at once, and
// whatever lies outside the image follows one by one.
template <class T, class Real>
__device__ __forceinline__ void stage_window(Real* stage, const Job& job, const Pass& pass, Window window) {
    constexpr int QUADS = STAGE_PITCH / 4, STEP = THREADS / QUADS;
    constexpr int LOADS = ((STRIPS + 1) * ROWS<Real> - 1 + STEP - 1) / STEP;
    const int column = threadIdx.x % QUADS * 4, first_row = threadIdx.x / QUADS;
    if (column >= window.width || first_row >= STEP) return;
    const Image& source = job.source;
    const int x = window.left + column, y = window.top + first_row;
    const int rows = window.height - first_row;
    stage += first_row * STAGE_PITCH + column;

    const bool whole_quad = x >= 0 && x + 4 <= source.width * job.channels;
    const int plain_rows = whole_quad && y >= 0 ? min(rows, source.height - y) : 0;
    const u8* from = source.data + y * source.pitch + s64(x) * s64(sizeof(T));
    Quad<T> loaded[LOADS];
#pragma unroll
    for (int i = 0; i < LOADS; ++i, from += STEP * source.pitch)
        loaded[i] = i * STEP < plain_rows ? *reinterpret_cast<const Quad<T>*>(from) : Quad<T>{};
#pragma unroll
    for (int i = 0; i < LOADS; ++i) {
        const T* at = loaded[i].at;
        if (i * STEP < plain_rows)
            *reinterpret_cast<Quad<Real>*>(stage + i * STEP * STAGE_PITCH) =
                Quad<Real>{{Real(at[0]), Real(at[1]), Real(at[2]), Real(at[3])}};
    }
    if (plain_rows == rows) return;

    int elements[4];
#pragma unroll
    for (int i = 0; i < 4; ++i) {
        const int pixel = (x + i - (x + i < 0 ? job.channels - 1 : 0)) / job.channels;
        const int inside = border_index(pixel, source.width, pass.border);
        elements[i] = inside < 0 ? -1 : x + i + (inside - pixel) * job.channels;
    }
    for (int row = (max(plain_rows, 0) + STEP - 1) / STEP * STEP; row < rows; row += STEP) {
        const int inside = border_index(y + row, source.height, pass.border);
        Quad<Real> quad;
#pragma unroll
        for (int i = 0; i < 4; ++i)
            quad.at[i] = inside < 0 || elements[i] < 0 ? Real(pass.border_value)
                                                       : Real(source.row<T>(inside)[elements[i]]);
        *reinterpret_cast<Quad<Real>*>(stage + row * STAGE_PITCH) = quad;
    }
}

__device__ __forceinline__ f32 multiply_add(f32 a, f32 b, f32 c) { return __fmaf_rn(a, b, c); }
__device__ __forceinline__ f64 multiply_add(f64 a, f64 b, f64 c) { return __fma_rn(a, b, c); }

// Adds a patch to a strip. Halving [LOW, HIGH] finds the code that is unrolled for the patch's height.
template <int LOW, int HIGH, class Real>
__device__ __forceinline__ void add_patch(
    Real (&sums)[ROWS<Real>], const Real* pixels, int channels, const Real* taps, int width, int height) {
    if constexpr (LOW < HIGH) {
        constexpr int MIDDLE = (LOW + HIGH) / 2;
        if (height <= MIDDLE) add_patch<LOW, MIDDLE>(sums, pixels, channels, taps, width, height);
        else add_patch<MIDDLE + 1, HIGH>(sums, pixels, channels, taps, width, height);
    } else {
        constexpr int HEIGHT = LOW;
#pragma unroll 1
        for (int x = 0; x < width; ++x, pixels += channels, taps += ROWS<Real>) {
            Quad<Real> weights[(HEIGHT + 3) / 4];
#pragma unroll
            for (int i = 0; i < (HEIGHT + 3) / 4; ++i) weights[i] = reinterpret_cast<const Quad<Real>*>(taps)[i];
            Real column[ROWS<Real>] = {};
#pragma unroll
            for (int y = 0; y < ROWS<Real> + HEIGHT - 1; ++y) {
                const Real pixel = pixels[y * STAGE_PITCH];
#pragma unroll
                for (int tap = 0; tap < HEIGHT; ++tap) {
                    const int row = y - tap;
                    if (row < 0 || row >= ROWS<Real>) continue;
                    column[row] = multiply_add(weights[tap / 4].at[tap % 4], pixel, column[row]);
                    if (tap == HEIGHT - 1) sums[row] += column[row];
                }
            }
        }
    }
}

// Moves `sum` into `total`, and leaves in it what rounding lost, for the next patch to start from.
template <class Real>
__device__ __forceinline__ void carry(Real& total, Real& sum) {
    const Real rounded = total + sum;
    const Real lost = (total - rounded) + sum;
    total = rounded;
    sum = rounded - rounded == 0 ? lost : Real(0);
}

// Keeps the responses that beat the best so far, as NumPy would: a tie goes to the first, and NaN is greatest.
// `wanted` has one bit a row.
template <class Real>
__device__ __forceinline__ u32 reduce(Real (&strip)[ROWS<Real>], u32 wanted, u8* best, s64 pitch, const Pass& pass) {
    Real before[ROWS<Real>];
#pragma unroll
    for (int row = 0; row < ROWS<Real>; ++row)
        before[row] = pass.index > 0 && wanted >> row & 1 ? *reinterpret_cast<Real*>(best + row * pitch) : Real(0);
#pragma unroll
    for (int row = 0; row < ROWS<Real>; ++row) {
        if (pass.reduction == MAX_ABS && strip[row] < 0) strip[row] = -strip[row];
        if (pass.index > 0 && (strip[row] <= before[row] || before[row] != before[row])) wanted &= ~(1u << row);
        if (wanted >> row & 1) *reinterpret_cast<Real*>(best + row * pitch) = strip[row];
        if (pass.reduction == ARGMAX) strip[row] = Real(pass.index);
    }
    return wanted;
}

// Integers round half to even and saturate; NaN becomes 0.
template <class T, class Real>
__device__ __forceinline__ T narrow(Real value) {
    if constexpr (T(0.5) != 0) {
        return T(value);
    } else {
        constexpr s64 LEAST = T(-1) < T(1) ? -(s64(1) << (8 * sizeof(T) - 1)) : 0;
        constexpr Real LOW = LEAST, HIGH = LEAST + (s64(1) << 8 * sizeof(T)) - 1;
        value = value > HIGH ? HIGH : value < LOW ? LOW : value == value ? value : Real(0);
        if constexpr (sizeof(Real) == 4) return T(__float2int_rn(value));
        else return T(__double2int_rn(value));
    }
}

template <class T, class Real>
__device__ __forceinline__ void store(const Real (&strip)[ROWS<Real>], u32 wanted, const Image& target, int x, int y) {
    const s64 pitch = target.pitch;
    u8* to = reinterpret_cast<u8*>(target.row<T>(y) + x);
#pragma unroll
    for (int row = 0; row < ROWS<Real>; ++row, to += pitch)
        if (wanted >> row & 1) *reinterpret_cast<T*>(to) = narrow<T>(strip[row]);
}

template <class Real>
__global__ void __launch_bounds__(THREADS, sizeof(Real) == 4 ? 3 : 2)
correlate(const __grid_constant__ Batch<Job> batch, const __grid_constant__ Pass pass) {
    constexpr int STRIP = ROWS<Real>, TILE_HEIGHT = STRIPS * STRIP;
    DYNAMIC_SHARED(shared);
    Real* stage = reinterpret_cast<Real*>(shared);
    u32 tile;
    const Job& job = batch.find(tile);
    const int channels = job.channels, row_length = job.source.width * channels;
    const u32 tiles_across = (row_length + TILE_WIDTH - 1) / TILE_WIDTH;
    const int left = tile % tiles_across * TILE_WIDTH, top = tile / tiles_across * TILE_HEIGHT;
    const int width = min(TILE_WIDTH, row_length - left), height = min(TILE_HEIGHT, job.source.height - top);
    const int x = threadIdx.x % TILE_WIDTH, y = threadIdx.x / TILE_WIDTH * STRIP;
    const bool has_outputs = x < width && y < height;
    const int patch_width = channels == 1 ? MAX_PATCH_WIDTH : MAX_HALO / channels + 1;

    Real totals[STRIP] = {}, sums[STRIP] = {};
    const Real* taps = reinterpret_cast<const Real*>(pass.taps);
    for (int tap_x = 0, tap_y = 0;;) {
        const int columns = min(patch_width, pass.width - tap_x), rows = min(STRIP, pass.height - tap_y);
        const int start = left + (tap_x - pass.width / 2) * channels, slack = start & 3;
        const Window window{
            start - slack, top + tap_y - pass.height / 2, slack + width + (columns - 1) * channels, height + rows - 1};
        CALL_WITH_TYPE(job.source_type, stage_window, stage, job, pass, window);
        __syncthreads();
        if (has_outputs) add_patch<1, STRIP>(sums, stage + y * STAGE_PITCH + slack + x, channels, taps, columns, rows);

        taps += columns * STRIP;
        tap_x += columns;
        if (tap_x == pass.width) tap_x = 0, tap_y += rows;
        if (tap_y == pass.height) break;
#pragma unroll
        for (int row = 0; row < STRIP; ++row) carry(totals[row], sums[row]);
        __syncthreads();
    }
    if (!has_outputs) return;
#pragma unroll
    for (int row = 0; row < STRIP; ++row) totals[row] += sums[row];

    u32 wanted = (1u << min(STRIP, height - y)) - 1;
    if (pass.reduction != NONE) {
        u8* best = reinterpret_cast<u8*>(job.best.row<Real>(top + y) + left + x);
        wanted = reduce(totals, wanted, best, job.best.pitch, pass);
    }
    CALL_WITH_TYPE(job.target_type, store, totals, wanted, job.target, left + x, top + y);
}
