#include "shim.h"

#include <stdlib.h>
#ifdef __GLIBC__
#include <malloc.h>
#endif

// The start of OrtAllocator, whose layout is part of ONNX Runtime's stable ABI.
typedef struct allocator {
  uint32_t version;
  void *(*alloc)(struct allocator *, size_t);
  void (*free)(struct allocator *, void *);
  void *(*info)(struct allocator *);
  void *(*reserve)(struct allocator *, size_t);
} allocator;

// Reserve bypasses the arena, which would keep a freed block for ever.
void *shim_reserve(void *a, size_t bytes) { return ((allocator *)a)->reserve(a, bytes); }

void shim_free(void *a, void *memory) { ((allocator *)a)->free(a, memory); }

void *shim_memory_info(void *a) { return ((allocator *)a)->info(a); }

void shim_return_freed_memory(void) {
#ifdef __GLIBC__
  malloc_trim(0);
#endif
}
