// Filter kernels from their formulas (formulas.py). One block makes one kernel: it evaluates the
// taps in double precision, sums across the block to centre and normalise them, and rounds once.
#include "cuda/common.cuh"

constexpr int THREADS = 256;

enum Shape : s32 { GAUSSIAN, SECOND_DERIVATIVE, GABOR, DISC_GABOR, DIFFERENCE };
enum Normalization : s32 { NONE, SUM, L2, ZERO_MEAN_L2 };

struct Formula {
    Shape shape;
    s32 width, height;
    f64 amplitude, falloff, falloff2, cosine, sine, frequency, phase;
};

// The sum of a Gaussian over a square is the square of its sum along a side.
__device__ inline f64 gaussian_sum(int side, f64 falloff) {
    f64 sum = 0;
    for (int i = threadIdx.x; i < side; i += THREADS) sum += exp(-falloff * (i - side / 2) * (i - side / 2));
    sum = block_sum<THREADS>(sum);
    return sum * sum;
}

__device__ inline f64 evaluate(const Formula& formula, f64 x, f64 y, f64 narrow_sum, f64 wide_sum) {
    const f64 u = x * formula.cosine + y * formula.sine, v = x * formula.sine - y * formula.cosine;
    const f64 radius2 = x * x + y * y, bell = exp(-formula.falloff * radius2);
    if (formula.shape == GAUSSIAN) return formula.amplitude * bell;
    if (formula.shape == SECOND_DERIVATIVE) return formula.amplitude * (2 * formula.falloff * u * u - 1) * bell;
    if (formula.shape == DIFFERENCE) return bell / narrow_sum - exp(-formula.falloff2 * radius2) / wide_sum;
    if (formula.shape == DISC_GABOR && 4 * radius2 > formula.width * formula.width) return 0;
    return cos(formula.frequency * u + formula.phase) * exp(-formula.falloff * u * u - formula.falloff2 * v * v);
}

// Kernel i lies at `starts[i]` in `exact` and in `taps`. The host refuses those whose divisor is only noise.
__global__ void __launch_bounds__(THREADS) make_filters(
    const Formula* formulas, const s64* starts, Normalization normalization, f64* exact, f32* taps, f64* divisors) {
    const Formula formula = formulas[blockIdx.x];
    const int count = formula.width * formula.height;
    exact += starts[blockIdx.x];
    taps += starts[blockIdx.x];

    const f64 narrow_sum = gaussian_sum(formula.width, formula.falloff);
    const f64 wide_sum = gaussian_sum(formula.width, formula.falloff2);
    f64 sum = 0;
    for (int i = threadIdx.x; i < count; i += THREADS) {
        const int x = i % formula.width - (formula.width - 1) / 2, y = i / formula.width - (formula.height - 1) / 2;
        exact[i] = evaluate(formula, x, y, narrow_sum, wide_sum);
        sum += exact[i];
    }
    sum = block_sum<THREADS>(sum);

    const bool centred = formula.shape == GABOR || normalization == ZERO_MEAN_L2;
    const f64 mean = centred ? sum / count : 0;
    f64 squares = 0;
    for (int i = threadIdx.x; i < count; i += THREADS) squares += (exact[i] - mean) * (exact[i] - mean);
    squares = block_sum<THREADS>(squares);

    const f64 divisor = normalization == NONE ? 1 : normalization != SUM ? sqrt(squares) : centred ? 0 : sum;
    for (int i = threadIdx.x; i < count; i += THREADS) taps[i] = f32((exact[i] - mean) / divisor);
    if (threadIdx.x == 0) divisors[blockIdx.x] = divisor;
}
