// What the binding's Go API lacks: tensors over memory that we own, on any
// device. Handles are opaque here. The capitalized functions are the
// binding's own C wrappers, which link from its package.
#ifndef ORTSERVE_SHIM_H
#define ORTSERVE_SHIM_H

#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

// The start of OrtAllocator, whose layout is part of ONNX Runtime's stable ABI.
typedef struct shim_allocator {
  uint32_t version;
  void *(*alloc)(struct shim_allocator *, size_t);
  void (*free)(struct shim_allocator *, void *);
  void *(*info)(struct shim_allocator *);
  void *(*reserve)(struct shim_allocator *, size_t);
} shim_allocator;

void *CreateOrtTensorWithShape(void *data, size_t bytes, int64_t *shape, int64_t rank,
                               void *memory_info, int element_type, void **value);
void ReleaseOrtValue(void *value);
const char *GetErrorMessage(void *status);
void ReleaseOrtStatus(void *status);

void shim_free(void *allocator, void *memory);
void shim_return_freed_memory(void);

// shim_new_heap makes an allocator, to be freed with free, that calls the Go heap of that handle.
void *shim_new_heap(void **api, uintptr_t owner, void **allocator, void **memory_info);
// shim_heap_has_pool follows the load of a session with more than one thread,
// whose runs must then go through shim_run, with options.
void shim_heap_has_pool(void *allocator);
void *shim_allocate(size_t bytes);

typedef struct {
  void *status;
  // starved says that the run went past its memory, and was stopped for that.
  int starved;
} shim_outcome;

// shim_run takes the inputs and then the outputs in each list. allocator is the
// session's heap, if it has one, and account then the handle of the run's share of it.
shim_outcome shim_run(void *session, void **values, char **names, int inputs, int outputs, void *options,
                      void *allocator, uintptr_t account);
// These two count objects for the run on this thread, if there is one.
int shim_run_may_take(size_t bytes);
void shim_run_took(int64_t bytes);

// shim_wrap_division must be called at most once.
void shim_wrap_division(void);

#endif
