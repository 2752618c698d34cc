// The smallest proof that a kernel compiles, loads and runs: each thread writes its index squared.

#include "cuda/common.cuh"

__global__ void squares(u32* target) {
    target[threadIdx.x] = threadIdx.x * threadIdx.x;
}
