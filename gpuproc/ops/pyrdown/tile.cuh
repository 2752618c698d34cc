// A tile of a pyramid level, and its source in shared memory.
//
// A block copies its tile's source bytes to shared memory in 16-byte words, all in flight at once, and writes
// the border around them, so the arithmetic never meets an edge. Tiles are short, so the rows that two of them
// share are still in L2 for the second.
#pragma once
#include "cuda/common.cuh"
#include "ops/pixels/border.cuh"
#include "ops/pixels/vector.cuh"

// cuda.py repeats these.
constexpr int THREADS = 128;
constexpr int TILE_ROWS = 8;     // of the result
constexpr int TILE_BYTES = 2048;  // of a source row
constexpr int TILE_BYTES_3 = 1536;  // the same, for three channels

struct PyrDownJob {
    Image source, target;
};

// How a tile of T x CHANNELS is laid out and shared among the threads. Lengths are in bytes.
template <class T, int CHANNELS>
struct Tile {
    static constexpr int PIXEL = sizeof(T) * CHANNELS;
    static constexpr int SPAN = CHANNELS == 3 ? TILE_BYTES_3 : TILE_BYTES;
    static constexpr int PIXELS = SPAN / PIXEL;
    static constexpr int SOURCE_ROWS = 2 * TILE_ROWS + 3;
    // The gap between rows holds their halos, and keeps them aligned as they are in global memory.
    static constexpr int GAP = 128, PITCH = SPAN + GAP, BYTES = GAP + SOURCE_ROWS * PITCH;
    static constexpr int LEFT_WORDS = (2 * PIXEL + 15) / 16, RIGHT_WORDS = (PIXEL + 15) / 16;
    // A thread makes COLUMN bytes, whole pixels and whole words, of each of BAND_ROWS rows.
    static constexpr int NARROWEST = CHANNELS == 3 ? 12 : 8;
    static constexpr int COLUMN = PIXEL > NARROWEST ? PIXEL : NARROWEST;
    static constexpr int COLUMNS = SPAN / 2 / COLUMN;
    static constexpr int BAND_ROWS = TILE_ROWS * COLUMNS / THREADS;
    static constexpr int ELEMENTS = COLUMN / sizeof(T);
    static constexpr int LOAD = 2 * COLUMN % 16 ? 8 : 16, STORE = COLUMN % 8 ? 4 : COLUMN % 16 ? 8 : 16;
    static_assert(THREADS % COLUMNS == 0 && BAND_ROWS * THREADS == TILE_ROWS * COLUMNS, "threads cover the tile");
};

// ---- Arithmetic

template <class Number>
__device__ inline Number binomial(Number a, Number b, Number c, Number d, Number e) {
    return (a + e) + 4 * (b + d) + 6 * c;
}

// A float sum taken twice: as it is, which keeps denormals, and over 256, which cannot overflow.
template <class T>
struct FloatSum {
    T plain, scaled;
};

template <class T>
__device__ inline FloatSum<T> binomial(FloatSum<T> a, FloatSum<T> b, FloatSum<T> c, FloatSum<T> d, FloatSum<T> e) {
    return {binomial(a.plain, b.plain, c.plain, d.plain, e.plain),
            binomial(a.scaled, b.scaled, c.scaled, d.scaled, e.scaled)};
}

// ---- Staging

__device__ inline void start_copy(u8* shared, const u8* global) {
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(u32(__cvta_generic_to_shared(shared))), "l"(global)
                 : "memory");
#else
    *reinterpret_cast<Vector<u32, 4>*>(shared) = *reinterpret_cast<const Vector<u32, 4>*>(global);
#endif
}

__device__ inline void finish_copies() {
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.wait_all;" ::: "memory");
#endif
    __syncthreads();
}

// Fill `staged` with `rows` source rows from (left, top) on, with two pixels before each and one after.
template <class T, int CHANNELS>
__device__ inline void stage(u8* staged, const Image& source, s32 left, s32 top, int rows, s32 border, f64 constant) {
    using Shape = Tile<T, CHANNELS>;
    constexpr int WORDS = Shape::LEFT_WORDS + Shape::SPAN / 16 + Shape::RIGHT_WORDS;
    const int inside = min(source.width - left, Shape::PIXELS + 1);
    const bool all_rows_inside = top >= 0 && source.height - top >= Shape::SOURCE_ROWS;

    // A thread copies a column of words. The left halo comes last, so that each warp reads whole cache lines.
#pragma unroll 1
    for (int word = threadIdx.x; word < WORDS; word += THREADS) {
        const int offset = 16 * (word < WORDS - Shape::LEFT_WORDS ? word : word - WORDS);
        if (offset < 0 ? left == 0 : offset >= inside * Shape::PIXEL) continue;
        const u8* from = source.data + s64(left) * Shape::PIXEL + offset;
        u8* to = staged + offset;
        if (all_rows_inside) {
            from += top * source.pitch;
#pragma unroll
            for (int row = 0; row < Shape::SOURCE_ROWS; ++row, from += source.pitch) start_copy(to + row * Shape::PITCH, from);
            continue;
        }
#pragma unroll 1
        for (int row = 0; row < rows; ++row, to += Shape::PITCH) {
            const s32 y = border_index(top + row, source.height, border);
            if (y >= 0) start_copy(to, from + y * source.pitch);
            else for (int i = 0; i < 16 / sizeof(T); ++i) reinterpret_cast<T*>(to)[i] = T(constant);
        }
    }
    finish_copies();
    if (left > 0 && inside > Shape::PIXELS) return;

#pragma unroll 1
    for (int i = threadIdx.x; i < 4 * rows; i += THREADS) {
        const int row = i / 4, side = i % 4;
        const s32 outside = side < 2 ? side - 2 : source.width + side - 2;
        if (outside - left < -2 || outside - left > Shape::PIXELS) continue;
        const s32 x = border_index(outside, source.width, border), y = border_index(top + row, source.height, border);
        T* to = reinterpret_cast<T*>(staged + row * Shape::PITCH) + (outside - left) * CHANNELS;
#pragma unroll
        for (int c = 0; c < CHANNELS; ++c) to[c] = x < 0 || y < 0 ? T(constant) : source.row<T>(y)[s64(x) * CHANNELS + c];
    }
    __syncthreads();
}

// Make this block's tile. Each thread walks down a column a few bytes wide, and keeps the last five rows in
// registers. `blur` gives the column's part of a row, blurred sideways, as `at`, and `finish` turns the sums
// down five of those into words of the result.
template <class T, int CHANNELS, class Word, bool UNROLLED, class Blur, class Finish>
__device__ inline void halve(const Batch<PyrDownJob>& batch, s32 border, f64 constant, Blur blur, Finish finish) {
    using Shape = Tile<T, CHANNELS>;
    using Row = decltype(blur(nullptr));
    using Piece = Vector<Word, Shape::STORE / sizeof(Word)>;
    __shared__ __align__(128) u8 memory[Shape::BYTES];
    u8* staged = memory + Shape::GAP;

    u32 tile;
    const PyrDownJob& job = batch.find(tile);
    const Image source = job.source, target = job.target;
    const u32 across = (u32(source.width) + Shape::PIXELS - 1) / Shape::PIXELS;
    const s32 left = tile % across * Shape::PIXELS, top = tile / across * TILE_ROWS;
    const int rows = min(TILE_ROWS, target.height - top);
    stage<T, CHANNELS>(staged, source, left, 2 * top - 2, 2 * rows + 3, border, constant);

    const int offset = threadIdx.x % Shape::COLUMNS * Shape::COLUMN;
    const int first_row = threadIdx.x / Shape::COLUMNS * Shape::BAND_ROWS;
    const int room = min(target.width - left / 2, Shape::PIXELS / 2) * Shape::PIXEL - offset;
    if (room <= 0 || first_row >= rows) return;
    const u8* from = staged + 2 * first_row * Shape::PITCH + 2 * offset;
    u8* to = target.row<u8>(top + first_row) + s64(left / 2) * Shape::PIXEL + offset;

    Row a = blur(from), b = blur(from + Shape::PITCH), c = blur(from + 2 * Shape::PITCH);
    const auto make = [&](int row) {
        const Row d = blur(from + (2 * row + 3) * Shape::PITCH), e = blur(from + (2 * row + 4) * Shape::PITCH);
        typename Row::Sum sums[Shape::ELEMENTS];
#pragma unroll
        for (int i = 0; i < Shape::ELEMENTS; ++i) sums[i] = binomial(a.at[i], b.at[i], c.at[i], d.at[i], e.at[i]);
#pragma unroll
        for (int index = 0; index < Shape::COLUMN / Shape::STORE; ++index) {
            constexpr int WORDS = sizeof(Piece) / sizeof(Word);
            Piece piece;
#pragma unroll
            for (int i = 0; i < WORDS; ++i) piece.at[i] = finish(sums, index * WORDS + i);
            if (index * Shape::STORE < room) reinterpret_cast<Piece*>(to)[index] = piece;
        }
        a = c, b = d, c = e, to += target.pitch;
    };
    if constexpr (UNROLLED) {
#pragma unroll
        for (int row = 0; row < Shape::BAND_ROWS; ++row) {
            if (first_row + row >= rows) break;
            make(row);
        }
    } else {
#pragma unroll 1
        for (int row = 0; row < min(Shape::BAND_ROWS, rows - first_row); ++row) make(row);
    }
}
