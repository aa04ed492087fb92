// What the binding's Go API lacks: tensors over memory that we own, on any
// device. Handles are opaque here. The capitalized functions are the
// binding's own C wrappers, which link from its package.
#ifndef ORTSERVE_SHIM_H
#define ORTSERVE_SHIM_H

#include <stddef.h>
#include <stdint.h>

void *CreateOrtTensorWithShape(void *data, size_t bytes, int64_t *shape, int64_t rank,
                               void *memory_info, int element_type, void **value);
void ReleaseOrtValue(void *value);
const char *GetErrorMessage(void *status);
void ReleaseOrtStatus(void *status);

void *shim_reserve(void **api, void *allocator, size_t bytes, void **memory);
void shim_free(void *allocator, void *memory);
void shim_return_freed_memory(void);

#endif
