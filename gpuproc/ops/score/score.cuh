// What the kernels of score share: its jobs, and reading one pixel of any type.
#pragma once
#include "ops/holes/negatives.cuh"
#include "ops/measure/mask.cuh"

constexpr u32 THREADS = 256;
constexpr u32 RUN = 512;
constexpr u32 PER_LANE = RUN / WARP;
// Each warp takes this many runs, so that the sum over the threads of a block is a small part of the work.
constexpr u32 ROUNDS = 8;
constexpr u32 THRESHOLDS = 5;

enum Slot { PIXELS, SCORED, PREDICTED, OUTLIERS, ERRORS, SQUARES, ZEROS, UNEQUAL, UNEQUAL_TRUTH, ABOVE };
constexpr u32 SLOTS = ABOVE + THRESHOLDS;

struct Rows {
    u8* data;
    s64 pitch;

    __device__ Image image() const { return {data, pitch, 0, 0}; }
};

struct Job {
    Image truth;
    Rows prediction, mask;  // `mask.data` is null when there is none
    u8* target;             // f64[SLOTS][tiles], a list of values, or a picture
    u64* listed;            // the length of that list
    const s32* used_rows;   // of a filled prediction, as `fill_rows` leaves them; else null
    u32 *prediction_negatives, *truth_negatives;
    f64 truth_nodata;       // NaN if the truth has none
    f64 limit;              // above 0 for Middlebury's rules
    f64 scale, shift;       // what aligns depths
    s32 left, top, right, bottom;  // the window that is scored
    u32 tiles;
    s16 zoom, whole;
};

__device__ inline Run run_of(const Job& job, u32 tile, u32 round) {
    return find_run<THREADS, RUN>(tile * ROUNDS + round, job.truth.width, job.truth.height);
}

// How a map of any type is read. `type` is a position in DISPARITY_TYPES.
struct Reader {
    Codec codec;
    s32 type, channels;

    __device__ f64 operator()(const u8* row, s64 x, bool& unequal, u32* negatives = nullptr, f64 nodata = hole()) const {
        const f64 stored = type == 0   ? load<u8>(row, x, unequal)
                           : type == 1 ? load<u16>(row, x, unequal)
                           : type == 2 ? load<s16>(row, x, unequal)
                           : type == 3 ? load<s32>(row, x, unequal)
                           : type == 4 ? load<f32>(row, x, unequal)
                                       : load<f64>(row, x, unequal);
        bool marks = true;
        if (negatives && stored < 0) {
            // In the first launch the flags are not final. Where that matters, `redo_score` follows.
            set_flags(negatives, is_other_negative(stored), stored == -1);
            marks = marker_holds(negatives);
        }
        return stored == nodata ? hole() : codec.decode(stored, marks);
    }

    template <class T>
    __device__ f64 load(const u8* row, s64 x, bool& unequal) const {
        return codec.load(reinterpret_cast<const T*>(row), x, channels, unequal);
    }
};

struct Rules {
    Reader prediction, truth;
    Mask mask;  // without its image, which is in each job
    f64 thresholds[THRESHOLDS];
    f64 least;                    // a prediction below it is a hole
    f64 least_truth, most_truth;  // a truth beyond them is not scored
    f64 clip_low, clip_high;      // for aligned depths
    s32 is_depth;
    s32 within_width;  // ETH3D's rule: a prediction whose size is above the image's width is a hole
};

__device__ inline f64 ratio_of(f64 prediction, f64 truth) { return fmax(prediction, truth) / fmin(prediction, truth); }

// One pixel under any rules. Either value is NaN where there is none.
struct Pixel {
    f64 prediction, truth;
    bool unequal = false, unequal_truth = false;

    __device__ Pixel(const Job& job, const Rules& rules, s32 x, s32 y) {
        truth = rules.truth(job.truth.row<const u8>(y), x, unequal_truth, job.truth_negatives, job.truth_nodata);
        Mask mask = rules.mask;
        mask.image = job.mask.image();
        if (job.mask.data && !selects(mask, x, y)) truth = hole();
        const bool is_inside = job.left <= x && x < job.right && job.top <= y && y < job.bottom;
        if (!is_inside || truth < rules.least_truth || truth > rules.most_truth) truth = hole();
        const s32 shift = job.zoom / 2;  // of 1, 2 and 4
        s32 row = y >> shift;
        if (job.used_rows && job.used_rows[0] >= 0) row = min(max(row, job.used_rows[0]), ~job.used_rows[1]);
        prediction = rules.prediction(job.prediction.image().row<const u8>(row), x >> shift, unequal, job.prediction_negatives);
        if (prediction < rules.least || (rules.within_width && fabs(prediction) > job.truth.width)) prediction = hole();
        if (job.limit > 0 && prediction == prediction) {
            prediction = fmin(fmax(prediction * job.zoom, 0.0), job.limit);
            if (job.whole) prediction = floor(prediction + 0.5);
        }
    }

    __device__ f64 aligned(const Job& job, const Rules& rules) const {
        const f64 depth = __dadd_rn(__dmul_rn(prediction, job.scale), job.shift);
        return depth < rules.clip_low ? rules.clip_low : depth > rules.clip_high ? rules.clip_high : depth;
    }
};
