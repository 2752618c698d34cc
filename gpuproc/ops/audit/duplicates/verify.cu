// Whether two pictures are copies, by one warp. verify_loops.py decides the same: sums are whole numbers, and no
// product of floats is fused into a sum.
//
// The textures are compared as they lie. If they differ, an affine map between them is found by Lucas and Kanade's
// method, first on the coarse textures and then on the fine ones, and they are compared again.
//
// Unlike pictures can correlate well if each has little but a horizon, a frame or a bar. So the evidence is in the
// corners: the weaker eigenvalue of each tile's structure tensor, which is 0 on a straight edge. The fewer corners
// two pictures have, the better those must agree.
#include "ops/audit/duplicates/features.cuh"
#include "ops/audit/duplicates/subject.cuh"

constexpr s32 ORIENTATION_MARGIN = 1000;  // A nearly symmetric picture is tried in several orientations.
constexpr s32 COARSE_STEPS = 5, FINE_STEPS = 3;
constexpr s32 MOST_SHIFT = 15000;                          // of any pixel, in 65536ths of the side
constexpr s32 HOPELESS_BELOW = 50, LEAST_CORRELATION = 66;  // per cent
// The corners of a typical photograph add up to about 2,500,000. One circle can be aligned with any other.
constexpr s32 EVIDENCE = 300000, LEAST_CORNERS_TO_ALIGN = 500000;
// On a plain ground, a shared watermark or frame can outweigh a small subject. So there the middle must agree too.
constexpr s32 PLAIN_ENERGY = 500, PLAIN_TILES = 3, MIDDLE_CORNERS = 12500;
// Shares of the ground, in per cent. Above the first, the subjects are compared too. Above the second, a subject has
// too few pixels for that, so the textures must be equal but for one part in BARE_ERROR.
constexpr s32 PLAIN_GROUND = 30, BARE_GROUND = 65, BARE_ERROR = 200;
constexpr s32 PLAIN_BACKDROP = 20;  // Above this share, the colours are compared even if the ground is not even.
constexpr s8 OUTSIDE = -128;

struct Products {
    s32 ab, aa, bb;

    __device__ void add(const Products& other, s32 weight) { ab += weight * other.ab, aa += weight * other.aa, bb += weight * other.bb; }
    __device__ Products summed() const { return {warp_sum(ab), warp_sum(aa), warp_sum(bb)}; }
    __device__ bool correlate(s64 percent) const { return ab > 0 && 10000ll * ab * ab >= percent * percent * aa * bb; }
};

struct Textures {
    const s8 *own, *other;
    s8* warped;
};

// Rises from the border, where captions and frames are.
__device__ inline s32 weight(s32 x, s32 y, s32 side, s32 most) { return min(min(min(x, y), side - 1 - max(x, y)), most); }

// Calls `visit(x, y)` for this lane's pixels, which are in one column. The border is left out.
template <int SIDE, class Visit>
__device__ inline void for_pixels(Visit visit) {
    const s32 x = threadIdx.x % SIDE;
    if (x == 0 || x == SIDE - 1) return;
#pragma unroll 2
    for (s32 y = 1 + threadIdx.x / SIDE; y < SIDE - 1; y += WARP / SIDE) visit(x, y);
}

// Fills `warped`. `slopes` get this lane's share of the error's gradient.
template <int SIDE>
__device__ inline Products compare(Textures textures, const Warp& warp, Warp& slopes) {
    Products products = {};
    s32 sums[2][2] = {};
    for_pixels<SIDE>([&](s32 x, s32 y) {
        const s32 u = 2 * x + 1 - SIDE, v = 2 * y + 1 - SIDE;
        const s32 across = (x << 16) + warp[0][0] + warp[0][1] * u + warp[0][2] * v;
        const s32 down = (y << 16) + warp[1][0] + warp[1][1] * u + warp[1][2] * v;
        s32 b = OUTSIDE;
        if (min(across, down) >= 1 << 15 && max(across, down) < (2 * SIDE - 3) << 15) {
            const s8 *own = textures.own + y * SIDE + x, *corner = textures.other + (down >> 16) * SIDE + (across >> 16);
            const s32 right = across >> 8 & 255, lower = down >> 8 & 255, a = own[0];
            const s32 above = (256 - right) * corner[0] + right * corner[1], below = (256 - right) * corner[SIDE] + right * corner[SIDE + 1];
            b = ((256 - lower) * above + lower * below + 32768) >> 16;
            products.add({a * b, a * a, b * b}, 1);
            const s32 error = (a - b) * weight(x, y, SIDE, SIDE / 4);
            const s32 sideways = error * (own[1] - own[-1]), upright = error * (own[SIDE] - own[-SIDE]);
            sums[0][0] += sideways, sums[0][1] += sideways * v, sums[1][0] += upright, sums[1][1] += upright * v;
        }
        textures.warped[y * SIDE + x] = b;
    });
    const s32 u = 2 * s32(threadIdx.x % SIDE) + 1 - SIDE;
#pragma unroll
    for (int axis = 0; axis < 2; ++axis) slopes[axis][0] = sums[axis][0], slopes[axis][1] = sums[axis][0] * u, slopes[axis][2] = sums[axis][1];
    return products.summed();
}

__device__ inline f64 cross(f64 a, f64 b, f64 c, f64 d) { return __dsub_rn(__dmul_rn(a, b), __dmul_rn(c, d)); }

__device__ inline f64 dot(const f64* row, f64 a, f64 b, f64 c) {
    return __dadd_rn(__dadd_rn(__dmul_rn(row[0], a), __dmul_rn(row[1], b)), __dmul_rn(row[2], c));
}

// Each axis is solved on its own. The damping holds still what the picture does not determine.
template <int SIDE>
__device__ inline void invert_hessian(const s8* own, s32 step, f64* inverse) {
    s32 sums[3] = {};
    for_pixels<SIDE>([&](s32 x, s32 y) {
        const s32 slope = own[y * SIDE + x + step] - own[y * SIDE + x - step], v = 2 * y + 1 - SIDE;
        const s32 energy = weight(x, y, SIDE, SIDE / 4) * slope * slope;
        sums[0] += energy, sums[1] += energy * v, sums[2] += energy * v * v;
    });
    const s64 u = 2 * s32(threadIdx.x % SIDE) + 1 - SIDE, ones = warp_sum(sums[0]), damping = ones / 64 + 16 * SIDE * SIDE;
    const f64 a = ones + damping, b = warp_sum(sums[0] * u), c = warp_sum(sums[1]), e = warp_sum(sums[1] * u);
    const f64 d = warp_sum(sums[0] * u * u) + damping * SIDE * SIDE, f = warp_sum(s64(sums[2])) + damping * SIDE * SIDE;
    const f64 xy = cross(c, e, b, f), xz = cross(b, e, c, d), yz = cross(b, c, a, e);
    const f64 cofactors[9] = {cross(d, f, e, e), xy, xz, xy, cross(a, f, c, c), yz, xz, yz, cross(a, d, b, b)};
    const f64 scale = 131072 / dot(cofactors, a, b, c);
    if (threadIdx.x) return;
#pragma unroll
    for (int at = 0; at < 9; ++at) inverse[at] = __dmul_rn(cofactors[at], scale);
}

// False if the pictures drift too far apart. `products` are those before the last step.
template <int SIDE>
__device__ inline bool align(Textures textures, Warp& warp, Products& products) {
    __shared__ f64 inverses[2][9];
    __syncthreads();
    invert_hessian<SIDE>(textures.own, 1, inverses[0]);
    invert_hessian<SIDE>(textures.own, SIDE, inverses[1]);
    __syncthreads();
#pragma unroll 1
    for (int step = 0; step < (SIDE == FINE ? FINE_STEPS : COARSE_STEPS); ++step) {
        Warp slopes;
        products = compare<SIDE>(textures, warp, slopes);
#pragma unroll
        for (int axis = 0; axis < 2; ++axis) {
            const f64 a = warp_sum(slopes[axis][0]), b = warp_sum(slopes[axis][1]), c = warp_sum(slopes[axis][2]);
#pragma unroll
            for (int i = 0; i < 3; ++i) warp[axis][i] += s32(fmin(fmax(dot(inverses[axis] + 3 * i, a, b, c), -1e6), 1e6));
            if (abs(warp[axis][0]) + (abs(warp[axis][1]) + abs(warp[axis][2])) * SIDE > SIDE * MOST_SHIFT) return false;
        }
    }
    return true;
}

// Twice the weaker eigenvalue of a structure tensor.
__device__ inline s32 weaker(s32 xx, s32 yy, s32 xy) { return xx + yy - s32(sqrt(f64(s64(xx - yy) * (xx - yy) + s64(xy) * xy))); }

__device__ inline void sum_tile(Textures textures, s32 tile, Products& texture, Products& corners) {
    Products xx = {}, yy = {}, xy = {};
    texture = {};
    for (s32 y = max(tile / 8 * 4, 1); y < min(tile / 8 * 4 + 4, FINE - 2); ++y) {
        for (s32 x = max(tile % 8 * 4, 1); x < min(tile % 8 * 4 + 4, FINE - 2); ++x) {
            const s8 *a = textures.own + y * FINE + x, *b = textures.warped + y * FINE + x;
            if (min(min(b[0], b[1]), min(b[FINE], b[FINE + 1])) == OUTSIDE) continue;
            const s32 ax = a[1] + a[FINE + 1] - a[0] - a[FINE], ay = a[FINE] + a[FINE + 1] - a[0] - a[1];
            const s32 bx = b[1] + b[FINE + 1] - b[0] - b[FINE], by = b[FINE] + b[FINE + 1] - b[0] - b[1];
            texture.add({a[0] * b[0], a[0] * a[0], b[0] * b[0]}, 1);
            xx.add({ax * bx, ax * ax, bx * bx}, 1), yy.add({ay * by, ay * ay, by * by}, 1);
            xy.add({ax * by + ay * bx, 2 * ax * ay, 2 * bx * by}, 1);
        }
    }
    corners = {weaker(xx.ab, yy.ab, xy.ab), weaker(xx.aa, yy.aa, xy.aa), weaker(xx.bb, yy.bb, xy.bb)};
}

__device__ inline bool agrees(Textures textures, const Warp& warp, s32 least_corners, s32 ground) {
    Warp unused;
    __syncthreads();
    const Products all = compare<FINE>(textures, warp, unused);
    if (!all.correlate(HOPELESS_BELOW)) return false;
    if (ground >= BARE_GROUND && all.aa + all.bb - 2 * all.ab > (all.aa + all.bb) / BARE_ERROR) return false;
    __syncthreads();
    Products texture = {}, corners = {}, middle = {};
    s32 plain = 0;
    for (s32 tile = threadIdx.x; tile < 64; tile += WARP) {
        Products own_texture, own_corners;
        sum_tile(textures, tile, own_texture, own_corners);
        const s32 ring = weight(tile % 8, tile / 8, 8, 3);
        texture.add(own_texture, ring + 1), corners.add(own_corners, ring + 1), middle.add(own_corners, ring == 3);
        plain += ring > 0 && own_texture.aa + own_texture.bb < PLAIN_ENERGY;
    }
    texture = texture.summed(), corners = corners.summed(), middle = middle.summed();
    if (warp_sum(plain) >= PLAIN_TILES && min(middle.aa, middle.bb) >= MIDDLE_CORNERS && !middle.correlate(LEAST_CORRELATION)) return false;
    // Student's test, for the corners' correlation r and their amount n: n r^2 / (1 - 0.97 r^2) > EVIDENCE.
    const s32 amount = min(corners.aa, corners.bb);
    const bool is_evident = corners.ab > 0 && f64(corners.ab) * corners.ab * (amount + EVIDENCE * 97 / 100) > f64(corners.aa) * corners.bb * EVIDENCE;
    return texture.correlate(LEAST_CORRELATION) && is_evident && amount >= least_corners;
}

// The bits of an orientation mirror x, mirror y and transpose.
template <int SIDE>
__device__ inline void orient(const s8* source, s32 orientation, s8* made) {
    for (s32 at = threadIdx.x; at < SIDE * SIDE; at += WARP) {
        const s32 x = at % SIDE ^ (orientation & 1 ? SIDE - 1 : 0), y = at / SIDE ^ (orientation & 2 ? SIDE - 1 : 0);
        made[at] = source[orientation & 4 ? x * SIDE + y : y * SIDE + x];
    }
}

// A bit for each orientation that is about as similar as the best.
__device__ inline u32 likely_orientations(const Features& own, const Features& other) {
    const s32 orientation = threadIdx.x % 8, part = threadIdx.x / 8;
    s32 similarity = 0;
    for (s32 word = part * PART_WORDS; word < (part + 1) * PART_WORDS; ++word)
        similarity = __dp4a(own.descriptors[0][word], other.descriptors[orientation / 4][word], similarity);
    if (__popc(part & orientation) == 1) similarity = -similarity;
    for (int step = 8; step < 32; step *= 2) similarity += __shfl_xor_sync(ALL_LANES, similarity, step);
    s32 best = max(similarity, 0);
    for (int step = 1; step < 8; step *= 2) best = max(best, __shfl_xor_sync(ALL_LANES, best, step));
    return __ballot_sync(ALL_LANES, similarity >= best - ORIENTATION_MARGIN) & 255;
}

__device__ inline bool is_copy(const Features& query, const Features& other) {
    __shared__ struct alignas(16) {
        s8 fine[FINE * FINE], coarse[COARSE * COARSE];
    } own, turned;
    __shared__ s8 warped[FINE * FINE];
    for (u32 at = threadIdx.x; at < sizeof(own) / sizeof(int4); at += WARP)
        reinterpret_cast<int4*>(&own)[at] = reinterpret_cast<const int4*>(query.fine)[at];
    const s32 ground = min(s32(query.ground), s32(other.ground));
    const bool checks_colors = ground >= PLAIN_GROUND || min(s32(query.backdrop), s32(other.backdrop)) >= PLAIN_BACKDROP;
    const Textures fine = {own.fine, turned.fine, warped}, coarse = {own.coarse, turned.coarse, warped};
    for (u32 left = likely_orientations(query, other); left; left &= left - 1) {
        __syncthreads();
        orient<FINE>(other.fine, __ffs(left) - 1, turned.fine);
        orient<COARSE>(other.coarse, __ffs(left) - 1, turned.coarse);
        Warp warp = {};
        Products products;
        const auto is_match = [&](s32 least_corners) {
            return agrees(fine, warp, least_corners, ground) &&
                   (ground < PLAIN_GROUND || has_same_levels(query.fingerprint, other.fingerprint, warp, __ffs(left) - 1)) &&
                   (!checks_colors || has_same_colors(query.fingerprint, other.fingerprint, warp, __ffs(left) - 1));
        };
        if (is_match(0)) return true;
        if (!align<COARSE>(coarse, warp, products) || !products.correlate(HOPELESS_BELOW)) continue;
        warp[0][0] *= 2, warp[1][0] *= 2;
        if (align<FINE>(fine, warp, products) && is_match(LEAST_CORNERS_TO_ALIGN)) return true;
    }
    return false;
}

// A block for each candidate. `base` is the part of the searched pictures from position `first` on.
__global__ void __launch_bounds__(WARP) duplicates_verify(Pictures queries, Pictures base, s32 first, Candidate* candidates) {
    const s32 at = candidates[blockIdx.x].position - first;
    if (at < 0 || at >= base.count) return;
    if (!is_copy(queries[blockIdx.x / BINS], base[at]) && threadIdx.x == 0) candidates[blockIdx.x].position = NO_MATCH;
}
