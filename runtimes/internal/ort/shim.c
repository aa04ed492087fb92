#include "shim.h"

#ifdef __GLIBC__
#include <malloc.h>
#endif

typedef struct {
  shim_allocator table;
  shim_allocator *target;
} reserver;

static void *reserve_from_target(shim_allocator *self, size_t bytes) {
  shim_allocator *target = ((reserver *)self)->target;
  return target->reserve(target, bytes);
}

// Reserve bypasses the arena, which would keep a freed block for ever. It
// throws when memory runs out, and C cannot catch that, so it is called by way
// of OrtApi's AllocatorAlloc, which turns the exception into a status.
void *shim_reserve(void **api, void *a, size_t bytes, void **memory) {
  enum { api_allocator_alloc = 75 };
  void *(*guarded_alloc)(shim_allocator *, size_t, void **) = api[api_allocator_alloc];
  reserver proxy = {.table.alloc = reserve_from_target, .target = a};
  return guarded_alloc(&proxy.table, bytes, memory);
}

void shim_free(void *a, void *memory) { ((shim_allocator *)a)->free(a, memory); }

void shim_return_freed_memory(void) {
#ifdef __GLIBC__
  malloc_trim(0);
#endif
}
