// A flat grid over the jobs of a batch.
#pragma once
#include "cuda/common.cuh"

// The last job whose `first(job)` is at most `index`.
template <class Job, class First>
__device__ inline Job& find_job(Job* jobs, u32 count, u64 index, First first) {
    u32 low = 0;
    for (u32 high = count; high - low > 1;) {
        const u32 middle = (low + high) / 2;
        if (first(jobs[middle]) <= index) low = middle;
        else high = middle;
    }
    return jobs[low];
}
