// The second pass of minmax: a block finds the first tile with the best value, then the first place in it.
#include "ops/minmax/minmax.cuh"

// The best of all the block's values, for every thread. Every thread must call it.
template <bool GREATEST, class Value>
__device__ inline Value block_best(Value value, Value* warps) {
    value = warp_best<GREATEST>(value);
    if (threadIdx.x % WARP == 0) warps[threadIdx.x / WARP] = value;
    __syncthreads();
    return warp_best<GREATEST>(warps[threadIdx.x % (PLACE_THREADS / WARP)]);
}

constexpr u32 NOWHERE = 0xffffffff;

template <class T, bool GREATEST>
__device__ inline void place(const MinMaxJob& job, u32 channels, u32 channel) {
    using Value = typename Range<T>::Value;
    __shared__ Value values[PLACE_THREADS / WARP];
    __shared__ u32 tiles[PLACE_THREADS / WARP], positions[PLACE_THREADS / WARP];
    __shared__ u64 counts[PLACE_THREADS / WARP];

    constexpr u32 AT_ONCE = 8;
    const Partial<T>* partials = reinterpret_cast<const Partial<T>*>(job.partials) + u64(channel) * job.tiles;
    Value own = GREATEST ? Range<T>::lowest() : Range<T>::highest();
    u32 tile = NOWHERE;
    u64 count = 0;
    for (u32 first = 0; first < job.tiles; first += AT_ONCE * PLACE_THREADS) {
        Partial<T> loaded[AT_ONCE];
#pragma unroll
        for (u32 i = 0; i < AT_ONCE; ++i) loaded[i] = partials[min(first + i * PLACE_THREADS + threadIdx.x, job.tiles - 1)];
        __syncwarp();
#pragma unroll
        for (u32 i = 0; i < AT_ONCE; ++i) {
            const u32 index = first + i * PLACE_THREADS + threadIdx.x, number = index < job.tiles ? loaded[i].count : 0;
            const Value value = GREATEST ? loaded[i].greatest : loaded[i].least;
            if ((number != 0) & ((tile == NOWHERE) | (GREATEST ? value > own : value < own))) own = value, tile = index;
            count += number;
        }
    }
    count = warp_sum(count);
    if (threadIdx.x % WARP == 0) counts[threadIdx.x / WARP] = count;
    const Value best = block_best<GREATEST>(own, values);
    tile = block_best<false>(own == best ? tile : NOWHERE, tiles);
    Extreme& found = job.found[2 * channel + GREATEST];
    if (tile == NOWHERE) {
        if (threadIdx.x == 0) found = {0, 0, 0, 0};
        return;
    }

    // Any element that equals `best` passes the tests on values, so only its channel and the mask are left.
    constexpr u32 PER_WORD = 16 / sizeof(T);
    const Image image = job.image;
    const u32 pixel_bytes = sizeof(T) * channels, words = unit_words(pixel_bytes), pixels = 16 * words / pixel_bytes;
    const u32 tile_words = THREADS * units_per_thread(pixel_bytes) * words;
    const u32 across = (u32(image.width) + pixels - 1) / pixels * words;
    const u64 first = u64(tile) * tile_words;
    const u32 first_y = u32(first / across), first_column = u32(first % across);
    u32 position = NOWHERE;
    Extreme candidate{};
    for (u32 i = threadIdx.x; i < tile_words && position == NOWHERE; i += PLACE_THREADS) {
        const u32 y = first_y + (first_column + i) / across, column = (first_column + i) % across;
        if (y >= u32(image.height) || u64(column) * PER_WORD >= u64(image.width) * channels) continue;
        const auto word = image.row<const Word>(y)[column];
        u32 equal = 0;
#pragma unroll
        for (u32 index = 0; index < PER_WORD; ++index) equal |= u32(element<T>(&word, index) == best) << index;
        for (; equal && position == NOWHERE; equal &= equal - 1) {
            const u32 index = __ffs(equal) - 1, in_unit = column % words * PER_WORD + index;
            const u32 x = column / words * pixels + in_unit / channels;
            if (in_unit % channels != channel || x >= u32(image.width)) continue;
            if (job.mask.image.data && !selects(job.mask, x, y)) continue;
            position = i * PER_WORD + index;
            // Zeros of both signs tie, so a float is reported as this place has it.
            candidate = {Range<T>::FLOAT ? f64(image.row<T>(y)[u64(x) * channels + channel]) : f64(best), s32(x), s32(y), 0};
        }
    }
    if (block_best<false>(position, positions) != position || position == NOWHERE) return;
    for (const u64 part : counts) candidate.count += part;
    found = candidate;
}

// Two blocks a channel: the least value's, then the greatest's.
template <class T>
__global__ void __launch_bounds__(PLACE_THREADS, 1)
    minmax_places(const __grid_constant__ Batch<MinMaxJob> batch, s32 channels) {
    u32 task;
    const MinMaxJob& job = batch.find(task);
    if (task % 2) place<T, true>(job, channels, task / 2);
    else place<T, false>(job, channels, task / 2);
}
