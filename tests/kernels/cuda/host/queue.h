/* The emulated stream. Work runs only when something waits for it, so a missing wait shows. */
#pragma once

#include <functional>

#include "kernels/cuda/runtime.h"

/* Queues `work`, or records it in the open graph. It must hold its arguments by value. */
void gpu_enqueue(struct gpu *gpu, std::function<void()> work);
