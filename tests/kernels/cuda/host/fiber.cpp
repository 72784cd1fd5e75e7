/* swapcontext() makes a system call for the signal mask, and ASan clears a whole stack's shadow at
 * each longjmp(). So a context only starts a fiber, and the compiler's own jumps do the rest. */
#include "tests/kernels/cuda/host/fiber.h"

#include <sanitizer/asan_interface.h>
#include <sys/mman.h>
#include <ucontext.h>

#include "base/check.h"

/* Null unless ASan is linked in. This file itself is never instrumented. */
#pragma weak __sanitizer_start_switch_fiber
#pragma weak __sanitizer_finish_switch_fiber
#pragma weak __asan_unpoison_memory_region

namespace
{
constexpr size_t STACK_BYTES = 256 << 10;
constexpr size_t GUARD_BYTES = 64 << 10;
constexpr size_t CACHE_LINE_BYTES = 64;

thread_local fiber *starting;
} // namespace

fiber::fiber(void (*entry)()) : entry_(entry), has_run_(false), stack_bytes_(STACK_BYTES)
{
    void *memory = mmap(nullptr, STACK_BYTES, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    CHECK(memory != MAP_FAILED && mprotect(memory, GUARD_BYTES, PROT_NONE) == 0);
    stack_ = memory;
}

fiber::~fiber()
{
    if (!entry_) return;
    if (__asan_unpoison_memory_region) __asan_unpoison_memory_region(stack_, stack_bytes_);
    munmap(const_cast<void *>(stack_), stack_bytes_);
}

void fiber::note_arrival()
{
    if (__sanitizer_finish_switch_fiber)
        __sanitizer_finish_switch_fiber(sanitizer_frames_, &previous_->stack_,
                                        &previous_->stack_bytes_);
}

void fiber::start()
{
    starting->has_run_ = true;
    starting->note_arrival();
    starting->entry_();
}

/* The builtin may not jump within one function. */
__attribute__((noinline)) void fiber::resume()
{
    if (has_run_) __builtin_longjmp(registers_, 1);
    /* Stacks that all ended at the same place in a page would share a few sets of the cache. */
    size_t stagger = (uintptr_t)stack_ / STACK_BYTES * 13 % 256 * CACHE_LINE_BYTES;
    static thread_local ucontext_t context;
    CHECK(getcontext(&context) == 0);
    context.uc_stack.ss_sp = const_cast<void *>(stack_);
    context.uc_stack.ss_size = stack_bytes_ - stagger;
    makecontext(&context, start, 0);
    starting = this;
    setcontext(&context);
    abort();
}

void fiber::switch_to(fiber &next)
{
    next.previous_ = this;
    if (__sanitizer_start_switch_fiber)
        __sanitizer_start_switch_fiber(&sanitizer_frames_, next.stack_, next.stack_bytes_);
    if (!__builtin_setjmp(registers_)) next.resume();
    note_arrival();
}
