// Runs a grid one block at a time, with a fiber for each thread. A warp runs as far as it can before the
// next one starts, and the order is reversed at every barrier, so that a missing barrier gives a wrong result.
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <ucontext.h>

#include "scheduler.h"

Index threadIdx, blockIdx, blockDim, gridDim;

namespace emulator {
unsigned char* dynamic_shared;

namespace {
constexpr unsigned MAX_THREADS = 1024, STACK_BYTES = 256 << 10;

#if defined(__x86_64__)
// swapcontext makes a system call, which would be most of the running time.
struct Context { void* stack_pointer; };
extern "C" void emulator_switch(Context* from, Context* to);
asm(".text\n.globl emulator_switch\n.hidden emulator_switch\nemulator_switch:\n"
    "push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15\n"
    "mov %rsp, (%rdi); mov (%rsi), %rsp\n"
    "pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp; pop %rax; jmp *%rax\n");

void prepare(Context& context, char* stack, void (*entry)()) {
    void** top = reinterpret_cast<void**>(stack + STACK_BYTES);
    top[-1] = nullptr;
    top[-2] = reinterpret_cast<void*>(entry);
    context.stack_pointer = top - 8;
}
#else
using Context = ucontext_t;
void emulator_switch(Context* from, Context* to) { swapcontext(from, to); }

void prepare(Context& context, char* stack, void (*entry)()) {
    getcontext(&context);
    context.uc_stack = {.ss_sp = stack, .ss_flags = 0, .ss_size = STACK_BYTES};
    makecontext(&context, entry, 0);
}
#endif

enum State { READY, AT_WARP, AT_BLOCK, DONE };
struct Fiber {
    Context context;
    State state;
    unsigned long long offer;
} fibers[MAX_THREADS];

Context scheduler;
char* stacks;
void (*thread_body)(void*);
void* thread_argument;
WarpValues warp_values;
Votes votes, pending_votes;

void pause(State state) {
    Fiber& fiber = fibers[threadIdx.x];
    fiber.state = state;
    emulator_switch(&fiber.context, &scheduler);
}

void run_thread() {
    thread_body(thread_argument);
    pause(DONE);
}

// False if some lanes wait for the warp while others wait for the block: a deadlock on a GPU.
bool run_warp(unsigned first, unsigned count, bool reversed) {
    for (;;) {
        unsigned at_warp = 0, at_block = 0;
        for (unsigned i = 0; i < count; ++i) {
            const unsigned lane = reversed ? count - 1 - i : i;
            Fiber& fiber = fibers[first + lane];
            if (fiber.state == READY) {
                threadIdx.x = first + lane;
                emulator_switch(&scheduler, &fiber.context);
            }
            at_warp |= unsigned(fiber.state == AT_WARP) << lane;
            at_block += fiber.state == AT_BLOCK;
        }
        if (!at_warp) return true;
        if (at_block) return false;
        warp_values.present = at_warp;
        for (unsigned lane = 0; lane < 32; ++lane) {
            const bool present = at_warp >> lane & 1;
            warp_values.of[lane] = present ? fibers[first + lane].offer : 0xdeaddeaddeaddeadull;
            if (present) fibers[first + lane].state = READY;
        }
    }
}

bool run_block(unsigned threads) {
    for (unsigned i = 0; i < threads; ++i) {
        // The offset keeps the stacks' tops out of one cache set.
        prepare(fibers[i].context, stacks + size_t(i) * (STACK_BYTES + 320), run_thread);
        fibers[i].state = READY;
    }
    const unsigned warps = (threads + 31) / 32;
    for (unsigned phase = blockIdx.x;; ++phase) {
        const bool reversed = phase * 0x9e3779b9u >> 31;
        for (unsigned i = 0; i < warps; ++i) {
            const unsigned first = (reversed ? warps - 1 - i : i) * 32;
            if (!run_warp(first, threads - first < 32 ? threads - first : 32, reversed)) return false;
        }
        votes = pending_votes;
        pending_votes = {};
        if (!votes.cast) return true;
        for (unsigned i = 0; i < threads; ++i)
            if (fibers[i].state == AT_BLOCK) fibers[i].state = READY;
    }
}
}  // namespace

const WarpValues& exchange(unsigned mask, unsigned long long value) {
    if (mask != 0xffffffffu) {
        std::fputs("the emulator takes only full-warp masks\n", stderr);
        std::abort();
    }
    fibers[threadIdx.x].offer = value;
    pause(AT_WARP);
    return warp_values;
}

Votes barrier(bool vote) {
    pending_votes.cast += 1;
    pending_votes.yes += vote;
    pause(AT_BLOCK);
    return votes;
}

const char* run_grid(unsigned blocks, unsigned threads, unsigned long shared, void (*body)(void*), void* argument) {
    if (!blocks || !threads || threads > MAX_THREADS || shared > 48 << 10) return "invalid launch configuration";
    if (!stacks) stacks = static_cast<char*>(std::aligned_alloc(64, size_t(MAX_THREADS) * (STACK_BYTES + 320)));
    dynamic_shared = static_cast<unsigned char*>(std::malloc(shared));
    thread_body = body, thread_argument = argument, pending_votes = {};
    gridDim = {blocks, 1, 1}, blockDim = {threads, 1, 1};
    bool converged = true;
    for (unsigned i = 0; i < blocks && converged; ++i) {
        blockIdx.x = blocks - 1 - i;
        std::memset(dynamic_shared, 0xcd, shared);
        converged = run_block(threads);
    }
    std::free(dynamic_shared);
    return converged ? nullptr : "a warp was split between a warp intrinsic and a block barrier";
}
}  // namespace emulator
