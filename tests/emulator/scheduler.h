#pragma once

struct Index { unsigned x, y, z; };
extern Index threadIdx, blockIdx, blockDim, gridDim;

namespace emulator {
struct WarpValues {
    unsigned long long of[32];
    unsigned present;
};
struct Votes { unsigned cast, yes; };

extern unsigned char* dynamic_shared;

// Waits for the warp's live lanes, and gives what each of them offered.
const WarpValues& exchange(unsigned mask, unsigned long long value);
Votes barrier(bool vote);
// Null, or what went wrong.
const char* run_grid(unsigned blocks, unsigned threads, unsigned long shared, void (*body)(void*), void* argument);

struct Launch {
    unsigned blocks, threads;
    unsigned long shared, count;
    void* const* arguments;
    const unsigned long* sizes;
};

template <unsigned long... I>
struct Indices {};

template <class... Parameter, unsigned long... I>
const char* launch(void (*kernel)(Parameter...), const Launch& request, Indices<I...>) {
    if (request.count != sizeof...(Parameter)) return "wrong number of arguments";
    if (((request.sizes[I] != sizeof(Parameter)) || ...)) return "an argument differs in size from its parameter";
    auto call = [&] { kernel(*static_cast<Parameter*>(request.arguments[I])...); };
    auto body = [](void* closure) { (*static_cast<decltype(call)*>(closure))(); };
    return run_grid(request.blocks, request.threads, request.shared, body, &call);
}

template <class... Parameter>
const char* launch(void (*kernel)(Parameter...), const Launch& request) {
    return launch(kernel, request, Indices<__integer_pack(sizeof...(Parameter))...>{});
}
}  // namespace emulator
