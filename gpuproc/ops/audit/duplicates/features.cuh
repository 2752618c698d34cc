// What the kernels that find duplicates share. features.py repeats it.
#pragma once
#include "cuda/common.cuh"

constexpr int FINE = 32, COARSE = 16, COLOR_CELLS = 8, BINS = 16, NO_MATCH = -1;
// A descriptor has four parts: the terms that a mirror keeps, those that change sign when x is mirrored, when y is,
// and when either is.
constexpr int PART_WORDS = 5, WORDS = 4 * PART_WORDS;

struct alignas(16) Fingerprint {
    u8 thumbnail[FINE * FINE];
    s8 colors[2 * COLOR_CELLS * COLOR_CELLS];
};

struct alignas(16) Features {
    s32 descriptors[2][WORDS];  // four terms to a word; the second is of the transposed picture
    s8 fine[FINE * FINE], coarse[COARSE * COARSE];
    Fingerprint fingerprint;
    u8 ground;    // the greatest share of the thumbnail that three neighbouring levels have, in per cent
    u8 backdrop;  // the share that is smooth and has no colour, as an unevenly lit sheet of paper is
    u8 padding[14];
};

// The shift of a pixel along each axis is a + b u + c v, in 65536ths of a pixel. u and v count half pixels from the centre.
using Warp = s32[2][3];

// Some of the pictures whose features are on the GPU.
struct Pictures {
    const Features* features;
    const s32* rows;
    s32 count;

    __device__ const Features& operator[](s32 at) const { return features[rows[at]]; }
};

// The best of one bin for one query. `position` counts through all the searched pictures.
struct Candidate {
    s32 similarity, position;
};
