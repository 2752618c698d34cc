// The features of a thumbnail, by one block. All are whole numbers, and describe_loops.py gives the same.
//
// The descriptor finds candidates. It holds the 4 x 4 lowest frequencies of five maps: the direction of the slope (two
// maps), its direction without the sign (two), and its strength. Low frequencies hardly change under a crop. Slopes
// are scaled to nearly one length and the window fades to the sides, so that a caption has little weight.
//
// The textures verify candidates. A texture is the picture less its blurred self, divided by the local contrast.
#include "ops/audit/duplicates/features.cuh"

constexpr int THREADS = 256, CELLS = FINE - 1, MAPS = 5, TERMS = 16 * MAPS;
constexpr s32 BACKDROP_STEP = 2, BACKDROP_TINT = 4;

// By [1 4 6 4 1] along both axes, with no division. `made` may be `source`.
template <int SIDE>
__device__ inline void blur(const s32* source, s32* between, s32* made) {
    for (int pass = 0; pass < 2; ++pass) {
        __syncthreads();
        for (int at = threadIdx.x; at < SIDE * SIDE; at += THREADS) {
            const int place = pass ? at / SIDE : at % SIDE, step = pass ? SIDE : 1;
            const auto tap = [&](int by) { return (pass ? between : source)[at + (min(max(place + by, 0), SIDE - 1) - place) * step]; };
            (pass ? made : between)[at] = 6 * tap(0) + 4 * (tap(-1) + tap(1)) + tap(-2) + tap(2);
        }
    }
    __syncthreads();
}

// `levels` have 8 fractional bits. The floor keeps the noise of flat parts small.
template <int SIDE>
__device__ inline void keep_texture(s32* levels, s32* blurred, s32* between, s8* made) {
    s32 total = 0;
    for (int at = threadIdx.x; at < SIDE * SIDE; at += THREADS) {
        levels[at] -= blurred[at] >> 8;
        total += blurred[at] = abs(levels[at]);
    }
    const s32 floor = block_sum<THREADS>(total) / (10 * SIDE * SIDE) + 40;
    blur<SIDE>(blurred, between, blurred);
    for (int at = threadIdx.x; at < SIDE * SIDE; at += THREADS)
        made[at] = min(max(24 * levels[at] / ((blurred[at] >> 8) + floor), -63), 63);
}

struct Slope {
    s32 x, y, length;

    __device__ Slope(const u8* thumbnail, int cell) {
        const u8* at = thumbnail + cell + cell / CELLS;
        x = 4 * (at[1] + at[FINE + 1] - at[0] - at[FINE]), y = 4 * (at[FINE] + at[FINE + 1] - at[0] - at[1]);
        length = sqrtf(f32(x * x + y * y));
    }
};

__device__ inline void describe(const u8* thumbnail, const s32* basis, s8* made) {
    __shared__ s8 maps[MAPS][CELLS * CELLS];
    __shared__ s32 rows[MAPS * 4 * CELLS];
    const int thread = threadIdx.x;
    s32 total = 0;
    for (int cell = thread; cell < CELLS * CELLS; cell += THREADS) total += Slope(thumbnail, cell).length;
    const s32 floor = block_sum<THREADS>(total) / (4 * CELLS * CELLS) + 8;
    for (int cell = thread; cell < CELLS * CELLS; cell += THREADS) {
        const Slope slope(thumbnail, cell);
        const s32 x = 127 * slope.x / (slope.length + floor), y = 127 * slope.y / (slope.length + floor);
        maps[0][cell] = x, maps[1][cell] = y, maps[2][cell] = (x * x - y * y) / 127, maps[3][cell] = 2 * x * y / 127;
        maps[4][cell] = 127 * slope.length / (slope.length + floor);
    }
    __syncthreads();
    for (int at = thread; at < MAPS * 4 * CELLS; at += THREADS) {
        s32 sum = 0;
        for (int y = 0; y < CELLS; ++y) sum += maps[at / (4 * CELLS)][y * CELLS + at % CELLS] * basis[at / CELLS % 4 * CELLS + y];
        rows[at] = sum;
    }
    __syncthreads();
    const int map = thread / 16, v = thread / 4 % 4, u = thread % 4;
    s32 sum = 0;
    if (thread < TERMS && thread != TERMS - 16)  // The mean strength is much the same in all pictures.
        for (int x = 0; x < CELLS; ++x) sum += rows[thread / 4 * CELLS + x] * basis[u * CELLS + x];
    // The gains give the maps about equal weight in photographs.
    const s64 term = sum / 256 * (map < 2 ? 10 : map == 2 ? 12 : map == 3 ? 15 : 20);
    const s64 length = s64(sqrt(f64(block_sum<THREADS>(term * term)))) + 1;
    if (thread >= TERMS) return;
    const s32 value = min(max(s32(256 * term / length + (term > 0 ? 1 : -1)) / 2, -127), 127);
    const int odd_x = (u + (map == 0 || map == 3)) % 2, odd_y = (v + (map == 1 || map == 3)) % 2;
    made[4 * PART_WORDS * (2 * odd_y + odd_x) + 4 * map + v / 2 * 2 + u / 2] = value;
    made[TERMS + 4 * PART_WORDS * (2 * odd_x + odd_y) + 4 * (map < 2 ? 1 - map : map) + u / 2 * 2 + v / 2] = map == 2 ? -value : value;
}

__device__ inline u8 ground_of(const u8* thumbnail) {
    __shared__ u32 counts[THREADS + 2], most;
    for (int at = threadIdx.x; at < THREADS + 2; at += THREADS) counts[at] = 0;
    if (threadIdx.x == 0) most = 0;
    __syncthreads();
    for (int at = threadIdx.x; at < FINE * FINE; at += THREADS) atomicAdd(&counts[thumbnail[at]], 1u);
    __syncthreads();
    atomicMax(&most, counts[threadIdx.x] + counts[threadIdx.x + 1] + counts[threadIdx.x + 2]);
    __syncthreads();
    return 100 * most / (FINE * FINE);
}

__device__ inline u8 backdrop_of(const Fingerprint& fingerprint) {
    s32 count = 0;
    for (int at = threadIdx.x; at < CELLS * CELLS; at += THREADS) {
        const int x = at % CELLS, y = at / CELLS;
        const u8* level = fingerprint.thumbnail + y * FINE + x;
        const s8* color = fingerprint.colors + y / 4 * COLOR_CELLS + x / 4;
        const s32 step = max(abs(s32(level[1]) - s32(level[0])), abs(s32(level[FINE]) - s32(level[0])));
        const s32 tint = max(abs(s32(color[0])), abs(s32(color[COLOR_CELLS * COLOR_CELLS])));
        count += step <= BACKDROP_STEP && tint <= BACKDROP_TINT;
    }
    return 100 * block_sum<THREADS>(count) / (FINE * FINE);
}

__global__ void __launch_bounds__(THREADS) duplicates_describe(const Fingerprint* fingerprints, const s32* basis, Features* features) {
    __shared__ s32 levels[FINE * FINE], blurred[FINE * FINE], between[FINE * FINE], half[COARSE * COARSE];
    const u8* thumbnail = fingerprints[blockIdx.x].thumbnail;
    Features& made = features[blockIdx.x];
    const u8 ground = ground_of(thumbnail), backdrop = backdrop_of(fingerprints[blockIdx.x]);
    if (threadIdx.x == 0) made.ground = ground, made.backdrop = backdrop;
    if (threadIdx.x < sizeof(made.padding)) made.padding[threadIdx.x] = 0;
    if (threadIdx.x < sizeof(Fingerprint) / sizeof(int4))
        reinterpret_cast<int4*>(&made.fingerprint)[threadIdx.x] = reinterpret_cast<const int4*>(&fingerprints[blockIdx.x])[threadIdx.x];
    describe(thumbnail, basis, reinterpret_cast<s8*>(made.descriptors));
    for (int at = threadIdx.x; at < FINE * FINE; at += THREADS) levels[at] = 256 * thumbnail[at];
    blur<FINE>(levels, between, blurred);
    const s32* corner = blurred + threadIdx.x / COARSE * 2 * FINE + threadIdx.x % COARSE * 2;
    half[threadIdx.x] = (corner[0] + corner[1] + corner[FINE] + corner[FINE + 1]) >> 10;
    __syncthreads();
    keep_texture<FINE>(levels, blurred, between, made.fine);
    blur<COARSE>(half, between, blurred);
    keep_texture<COARSE>(half, blurred, between, made.coarse);
}
