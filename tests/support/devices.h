/* Runs one group of tests on each device, so that all of them meet the same promises.
 *
 * A test program takes the names of devices as arguments, or runs on all but "cuda":
 *   reference           the oracle itself
 *   portable, avx2, avx512f, avx512vnni, avx512
 *                       the CPU kernels' builds; left out, with a note, if the processor lacks one
 *   avx512-on-host      the BF16 build's vector width, tiles and operands, in portable code
 *   cuda-on-host        the CUDA kernels' own sources, compiled as host C++
 *   cuda                the real module; a failure if there is no GPU */
#pragma once

#include "kernels/device.h"
#include "tests/support/testing.h"

/* The device that the running test is about. Its tests may use it; the runner closes it. */
extern struct sluice_device *test_device;
extern const char *test_device_name;

/* Opens another instance of the device under test; `threads` matters to the CPU alone. */
struct sluice_device *test_device_open(uint32_t threads);

/* Whether it promises the same bits for a row in any batch. */
bool test_device_is_exact(void);
/* Whether it is a build of kernels/cpu. */
bool test_device_is_cpu(void);
/* Whether it is emulated or plain, so that tests should take fewer and smaller cases. */
bool test_device_is_slow(void);

/* The body of main(). */
int test_on_devices(int argc, char **argv, const struct CMUnitTest *tests, size_t test_count);
