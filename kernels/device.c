/* Opening a device by name, and the public calls on its memory. */
#include "kernels/device.h"

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

#include "kernels/cpu/cpu.h"

static struct sluice_device *open_cuda(struct error *error)
{
    /* Asking for the driver first spares a machine without one the loading of cuBLASLt. */
    if (!dlopen("libcuda.so.1", RTLD_LAZY)) {
        error_set(error, "CUDA is not available: no NVIDIA driver (%s)", dlerror());
        return NULL;
    }
    void *module = dlopen(CUDA_MODULE_FILE, RTLD_NOW);
    device_module_open *open = module ? dlsym(module, CUDA_MODULE_ENTRY) : NULL;
    if (!open) {
        error_set(error, "CUDA is not available: %s", dlerror());
        return NULL;
    }
    return open(SLUICE_VERSION, error);
}

struct sluice_device *device_open(const char *name, uint32_t threads, struct error *error)
{
    if (strcmp(name, "cuda") == 0) return open_cuda(error);
    if (strcmp(name, "auto") == 0) {
        struct sluice_device *device = open_cuda(error);
        if (device) return device;
    } else if (strcmp(name, "cpu") != 0) {
        error_set(error, "unknown device '%s': use auto, cpu or cuda", name);
        return NULL;
    }
    return cpu_device_open(cpu_best_kernels(), threads, error);
}

struct sluice_device *sluice_device_open(const char *name, uint32_t threads, char *message,
                                         size_t message_size)
{
    struct error error;
    struct sluice_device *device = device_open(name, threads, &error);
    if (!device) snprintf(message, message_size, "%s", error.message);
    return device;
}

void sluice_device_close(struct sluice_device *device)
{
    if (device) device->ops->close(device);
}

const char *sluice_device_error(const struct sluice_device *device)
{
    return device->error.message;
}

void *sluice_device_stream(const struct sluice_device *device)
{
    return device->stream;
}

void *sluice_device_alloc(struct sluice_device *device, size_t bytes)
{
    return device->ops->alloc(device, MAX(bytes, 1));
}

void sluice_device_free(struct sluice_device *device, void *memory)
{
    if (memory) device->ops->free(device, memory);
}

bool sluice_device_upload(struct sluice_device *device, void *to, const void *from, size_t bytes)
{
    return bytes == 0 || device->ops->upload(device, to, from, bytes);
}

bool sluice_device_download(struct sluice_device *device, void *to, const void *from, size_t bytes)
{
    return bytes == 0 || device->ops->download(device, to, from, bytes);
}
