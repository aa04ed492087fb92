// The provider cannot queue copies of parts of tensors, so memory, streams and graphs
// go through the CUDA runtime that it has loaded. The current device and the last
// error belong to the thread, so callers lock theirs.
#ifndef ORTSERVE_CUDA_RUNTIME_H
#define ORTSERVE_CUDA_RUNTIME_H

#include <stddef.h>
#include <stdint.h>

// Handles are integers here, since they need not be addresses.
typedef struct {
  int (*set_device)(int);
  int (*take_last_error)(void);
  const char *(*describe)(int);
  int (*allocate)(void **, size_t), (*allocate_pinned)(void **, size_t);
  int (*free)(void *), (*free_pinned)(void *);
  int (*create_stream)(uintptr_t *, unsigned), (*destroy_stream)(uintptr_t);
  int (*copy)(void *, const void *, size_t, int, uintptr_t);
  int (*wait)(uintptr_t);
  int (*begin_capture)(uintptr_t, int), (*end_capture)(uintptr_t, uintptr_t *), (*destroy_graph)(uintptr_t);
  int (*instantiate)(uintptr_t *, uintptr_t, unsigned long long), (*launch)(uintptr_t, uintptr_t), (*destroy_runnable)(uintptr_t);
} cuda_runtime;

extern cuda_runtime ortserve_cuda;

#endif
