/* A stack of its own to run on. A switch takes a few nanoseconds, and ASan is told of it. */
#pragma once

#include <stddef.h>

class fiber
{
  public:
    /* The caller's own stack. */
    fiber() = default;
    /* A new stack, on which `entry` starts at the first switch to it. It must not return. */
    explicit fiber(void (*entry)());
    fiber(const fiber &) = delete;
    ~fiber();

    /* From the running fiber. Returns when another switches back. */
    void switch_to(fiber &next);

  private:
    static void start();
    void note_arrival();
    [[noreturn]] void resume();

    void (*entry_)() = nullptr;
    bool has_run_ = true;
    void *registers_[5] = {};
    const void *stack_ = nullptr;
    size_t stack_bytes_ = 0;
    void *sanitizer_frames_ = nullptr;
    fiber *previous_ = nullptr;
};
