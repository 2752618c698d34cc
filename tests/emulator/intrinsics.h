// The part of CUDA C++ that our kernels use, for g++. No system headers, as under NVRTC.
#pragma once
#include "scheduler.h"

#define __global__
#define __device__
#define __host__
#define __constant__
#define __grid_constant__
#define __forceinline__ inline
#define __noinline__
#define __shared__ static
#define __launch_bounds__(...)
#define __align__(n) __attribute__((aligned(n)))
#define DYNAMIC_SHARED(name) unsigned char* const name = emulator::dynamic_shared

#define VECTORS(T, name)                                                          \
    struct alignas(2 * sizeof(T)) name##2 { T x, y; };                            \
    struct name##3 { T x, y, z; };                                                \
    struct alignas(sizeof(T) < 4 ? 4 * sizeof(T) : 16) name##4 { T x, y, z, w; }; \
    inline name##2 make_##name##2(T x, T y) { return {x, y}; }                    \
    inline name##3 make_##name##3(T x, T y, T z) { return {x, y, z}; }            \
    inline name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }
VECTORS(signed char, char) VECTORS(unsigned char, uchar) VECTORS(short, short) VECTORS(unsigned short, ushort)
VECTORS(int, int) VECTORS(unsigned, uint) VECTORS(long long, longlong) VECTORS(unsigned long long, ulonglong)
VECTORS(float, float) VECTORS(double, double)

// Barriers and warp collectives.
inline void __syncthreads() { emulator::barrier(false); }
inline int __syncthreads_count(int vote) { return emulator::barrier(vote).yes; }
inline int __syncthreads_or(int vote) { return emulator::barrier(vote).yes != 0; }
inline int __syncthreads_and(int vote) { return !__syncthreads_or(!vote); }
inline void __syncwarp(unsigned mask = ~0u) { emulator::exchange(mask, 0); }
inline void __threadfence() {}

template <class T>
T from_lane(unsigned mask, T value, unsigned lane) {
    unsigned long long bits = 0;
    __builtin_memcpy(&bits, &value, sizeof value);
    bits = emulator::exchange(mask, bits).of[lane % 32];
    __builtin_memcpy(&value, &bits, sizeof value);
    return value;
}
template <class T> T __shfl_sync(unsigned mask, T value, int lane, int width = 32) {
    return from_lane(mask, value, (threadIdx.x & -width) + (lane & (width - 1)));
}
template <class T> T __shfl_xor_sync(unsigned mask, T value, int bits) { return from_lane(mask, value, threadIdx.x ^ bits); }
template <class T> T __shfl_up_sync(unsigned mask, T value, unsigned by, unsigned width = 32) {
    return from_lane(mask, value, threadIdx.x % width >= by ? threadIdx.x - by : threadIdx.x);
}
template <class T> T __shfl_down_sync(unsigned mask, T value, unsigned by, unsigned width = 32) {
    return from_lane(mask, value, threadIdx.x % width + by < width ? threadIdx.x + by : threadIdx.x);
}
inline unsigned lanes_offering(const emulator::WarpValues& values, unsigned long long wanted) {
    unsigned lanes = 0;
    for (int lane = 0; lane < 32; ++lane) lanes |= unsigned(values.of[lane] == wanted) << lane;
    return lanes & values.present;
}
inline unsigned __ballot_sync(unsigned mask, int vote) { return lanes_offering(emulator::exchange(mask, vote != 0), 1); }
inline int __any_sync(unsigned mask, int vote) { return __ballot_sync(mask, vote) != 0; }
inline int __all_sync(unsigned mask, int vote) { return __ballot_sync(mask, !vote) == 0; }
inline unsigned __match_any_sync(unsigned mask, unsigned value) { return lanes_offering(emulator::exchange(mask, value), value); }

// Memory.
template <class T> struct Same { using Type = T; };
#define LOAD(name) template <class T> T name(const T* at) { return *at; }
LOAD(__ldg) LOAD(__ldcs) LOAD(__ldcg) LOAD(__ldca)
#define STORE(name) template <class T> void name(T* at, typename Same<T>::Type value) { *at = value; }
STORE(__stcs) STORE(__stcg)
#define ATOMIC(name, result) \
    template <class T> T name(T* at, typename Same<T>::Type value) { const T old = *at; *at = result; return old; }
ATOMIC(atomicAdd, old + value) ATOMIC(atomicSub, old - value) ATOMIC(atomicOr, old | value) ATOMIC(atomicAnd, old & value)
ATOMIC(atomicMin, value < old ? value : old) ATOMIC(atomicMax, value > old ? value : old) ATOMIC(atomicExch, value)
ATOMIC(atomicXor, old ^ value) ATOMIC(atomicInc, old >= value ? 0 : old + 1)
template <class T> T atomicCAS(T* at, typename Same<T>::Type expected, typename Same<T>::Type value) {
    const T old = *at;
    if (old == expected) *at = value;
    return old;
}
inline void* memcpy(void* to, const void* from, unsigned long size) { return __builtin_memcpy(to, from, size); }

// Integers.
template <class A, class B> constexpr auto min(A a, B b) { return b < a || a != a ? +b : +a; }
template <class A, class B> constexpr auto max(A a, B b) { return b > a || a != a ? +b : +a; }
template <class T> constexpr auto abs(T a) { return a < 0 ? -a : +a; }
inline int __popc(unsigned a) { return __builtin_popcount(a); }
inline int __popcll(unsigned long long a) { return __builtin_popcountll(a); }
inline int __ffs(int a) { return __builtin_ffs(a); }
inline int __ffsll(long long a) { return __builtin_ffsll(a); }
inline int __clz(int a) { return a ? __builtin_clz(a) : 32; }
inline unsigned __umulhi(unsigned a, unsigned b) { return (unsigned long long)a * b >> 32; }
inline unsigned __brev(unsigned a) {
    a = (a & 0x55555555) << 1 | (a >> 1 & 0x55555555);
    a = (a & 0x33333333) << 2 | (a >> 2 & 0x33333333);
    return __builtin_bswap32((a & 0x0f0f0f0f) << 4 | (a >> 4 & 0x0f0f0f0f));
}
inline unsigned __funnelshift_r(unsigned low, unsigned high, unsigned by) { return ((unsigned long long)high << 32 | low) >> (by & 31); }
inline unsigned __funnelshift_l(unsigned low, unsigned high, unsigned by) { return ((unsigned long long)high << 32 | low) << (by & 31) >> 32; }
inline unsigned __byte_perm(unsigned low, unsigned high, unsigned selector) {
    unsigned result = 0;
    for (int i = 0; i < 4; ++i) result |= unsigned(((unsigned long long)high << 32 | low) >> 8 * (selector >> 4 * i & 7) & 255) << 8 * i;
    return result;
}
#define DOT_PRODUCTS(Word, Half, Byte)                                              \
    inline Word __dp4a(Word a, Word b, Word sum) {                                  \
        for (int i = 0; i < 32; i += 8) sum += (Word)(Byte)(a >> i) * (Byte)(b >> i); \
        return sum;                                                                 \
    }                                                                               \
    inline Word __dp2a_lo(Word a, Word b, Word sum) { return sum + (Word)(Half)a * (Byte)b + (Word)(Half)(a >> 16) * (Byte)(b >> 8); } \
    inline Word __dp2a_hi(Word a, Word b, Word sum) { return __dp2a_lo(a, b >> 16, sum); }
DOT_PRODUCTS(unsigned, unsigned short, unsigned char) DOT_PRODUCTS(int, short, signed char)
#define PACKED(name, Part, result)                                                         \
    inline unsigned name(unsigned x, unsigned y) {                                         \
        unsigned packed = 0;                                                               \
        for (unsigned at = 0; at < 32; at += 8 * sizeof(Part)) {                           \
            const int a = (Part)(x >> at), b = (Part)(y >> at);                            \
            packed |= (unsigned(result) & ((1u << 8 * sizeof(Part)) - 1)) << at;           \
        }                                                                                  \
        return packed;                                                                     \
    }
#define PACKED_FAMILY(n, Unsigned, Signed)                                                           \
    PACKED(__vminu##n, Unsigned, min(a, b)) PACKED(__vmaxu##n, Unsigned, max(a, b))                  \
    PACKED(__vmins##n, Signed, min(a, b)) PACKED(__vmaxs##n, Signed, max(a, b))                      \
    PACKED(__vadd##n, Unsigned, a + b) PACKED(__vsub##n, Unsigned, a - b)                            \
    PACKED(__vcmpeq##n, Unsigned, -(a == b)) PACKED(__vcmpne##n, Unsigned, -(a != b))                \
    PACKED(__vcmpgeu##n, Unsigned, -(a >= b)) PACKED(__vabsdiffu##n, Unsigned, abs(a - b))
PACKED_FAMILY(2, unsigned short, short) PACKED_FAMILY(4, unsigned char, signed char)

// Floating point.
#define BITS(name, To, From) inline To name(From a) { return __builtin_bit_cast(To, a); }
BITS(__float_as_int, int, float) BITS(__float_as_uint, unsigned, float) BITS(__int_as_float, float, int)
BITS(__uint_as_float, float, unsigned) BITS(__double_as_longlong, long long, double) BITS(__longlong_as_double, double, long long)
inline double __hiloint2double(int high, int low) { return __longlong_as_double((unsigned long long)high << 32 | unsigned(low)); }
inline int __double2hiint(double a) { return __double_as_longlong(a) >> 32; }
inline int __double2loint(double a) { return int(__double_as_longlong(a)); }
#define UNARY(name)                                             \
    inline double name(double a) { return __builtin_##name(a); } \
    inline float name(float a) { return __builtin_##name##f(a); } \
    inline float name##f(float a) { return __builtin_##name##f(a); }
UNARY(fabs) UNARY(floor) UNARY(ceil) UNARY(trunc) UNARY(rint) UNARY(sqrt) UNARY(exp) UNARY(log) UNARY(sin) UNARY(cos)
UNARY(atan)
#define BINARY(name)                                                           \
    template <class T> T name(T a, typename Same<T>::Type b) { return __builtin_##name(a, b); } \
    inline float name##f(float a, float b) { return __builtin_##name##f(a, b); }
BINARY(fmin) BINARY(fmax) BINARY(copysign) BINARY(nextafter)
inline double fma(double a, double b, double c) { return __builtin_fma(a, b, c); }
inline float fma(float a, float b, float c) { return __builtin_fmaf(a, b, c); }
inline float fmaf(float a, float b, float c) { return __builtin_fmaf(a, b, c); }
inline double __fma_rn(double a, double b, double c) { return fma(a, b, c); }
inline float __fmaf_rn(float a, float b, float c) { return fmaf(a, b, c); }
template <class T> bool isnan(T a) { return __builtin_isnan(a); }
template <class T> bool isinf(T a) { return __builtin_isinf(a); }
template <class T> bool isfinite(T a) { return __builtin_isfinite(a); }
#define ROUNDED(T, prefix)                                  \
    inline T prefix##add_rn(T a, T b) { return a + b; }     \
    inline T prefix##sub_rn(T a, T b) { return a - b; }     \
    inline T prefix##mul_rn(T a, T b) { return a * b; }     \
    inline T prefix##div_rn(T a, T b) { return a / b; }     \
    inline T prefix##rcp_rn(T a) { return 1 / a; }
ROUNDED(float, __f) ROUNDED(double, __d)
inline float __saturatef(float a) { return fminf(fmaxf(a, 0), 1); }
inline float __double2float_rn(double a) { return float(a); }
inline float __int2float_rn(int a) { return float(a); }
inline float __uint2float_rn(unsigned a) { return float(a); }
#define SATURATING(name, To, From, round, low, high) \
    inline To name(From a) { return a != a ? 0 : To(fmin(fmax(double(round(a)), low), high)); }
#define TO_INTEGERS(From, mode, round)                                                  \
    SATURATING(__##From##2int_##mode, int, From, round, -2147483648.0, 2147483647.0)    \
    SATURATING(__##From##2uint_##mode, unsigned, From, round, 0.0, 4294967295.0)
TO_INTEGERS(float, rn, rint) TO_INTEGERS(float, rz, trunc) TO_INTEGERS(float, rd, floor)
TO_INTEGERS(double, rn, rint) TO_INTEGERS(double, rz, trunc) TO_INTEGERS(double, rd, floor)
