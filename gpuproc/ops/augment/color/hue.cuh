// A colour's way to 8-bit HSV and back. The mix of f32 and f64 is Pillow's, and decides how some values round.
#pragma once
#include "cuda/common.cuh"

// `made` may be `pixel`.
__device__ inline void shift_hue(const u8* pixel, u8* made, s32 shift) {
    const s32 red = pixel[0], green = pixel[1], blue = pixel[2];
    const s32 value = max(red, max(green, blue)), least = min(red, min(green, blue));
    if (value == least) {
        made[0] = made[1] = made[2] = value;
        return;
    }
    const f32 chroma = f32(value - least);
    const f32 r = f32(value - red) / chroma, g = f32(value - green) / chroma, b = f32(value - blue) / chroma;
    const f32 sixths = red == value ? b - g : green == value ? f32(2.0 + r - b) : f32(4.0 + g - r);
    const f64 turns = sixths / 6.0 + 1.0;
    const s32 hue = (s32(f32(turns - floor(turns)) * 255.0) + shift) & 255;
    const s32 saturation = s32(chroma / f32(value) * 255.0);

    const f64 place = hue * 6.0 / 255.0;
    const s32 sector = s32(place);
    const f32 fraction = f32(place - sector), share = f32(saturation / 255.0);
    const auto less = [&](f64 by) { return u8(floor(__dmul_rn(f64(value), 1.0 - by) + 0.5)); };
    const u8 top = value, bottom = less(share);
    const u8 middle = sector % 2 ? less(__fmul_rn(share, fraction)) : less(__dmul_rn(f64(share), 1.0 - fraction));
    // Going round from red, each channel is at the top for two sectors, and at the bottom for the opposite two.
    const auto channel = [&](s32 from_own) {
        const s32 at = (sector + from_own) % 6;
        return at == 0 || at == 5 ? top : at == 2 || at == 3 ? bottom : middle;
    };
    made[0] = channel(0), made[1] = channel(4), made[2] = channel(2);
}
