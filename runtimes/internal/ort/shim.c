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

typedef struct {
  allocator table;
  allocator *target;
} reserver;

static void *reserve_from_target(allocator *self, size_t bytes) {
  allocator *target = ((reserver *)self)->target;
  return target->reserve(target, bytes);
}

// Reserve bypasses the arena, which would keep a freed block for ever. It
// throws when memory runs out, and C cannot catch that, so it is called by way
// of OrtApi's AllocatorAlloc, which turns the exception into a status.
void *shim_reserve(void **api, void *a, size_t bytes, void **memory) {
  enum { api_allocator_alloc = 75 };
  void *(*guarded_alloc)(allocator *, size_t, void **) = api[api_allocator_alloc];
  reserver proxy = {.table.alloc = reserve_from_target, .target = a};
  return guarded_alloc(&proxy.table, bytes, memory);
}

void shim_free(void *a, void *memory) { ((allocator *)a)->free(a, memory); }

void shim_return_freed_memory(void) {
#ifdef __GLIBC__
  malloc_trim(0);
#endif
}
