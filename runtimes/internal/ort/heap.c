#include "_cgo_export.h"
#include "shim.h"

typedef struct {
  shim_allocator table;
  shim_allocator *standard;
  uintptr_t owner;
} heap;

// ONNX Runtime takes no NULL for an answer, only an exception, which C cannot
// throw. So its own allocator is asked for more than any machine has.
static void *heap_alloc(shim_allocator *self, size_t bytes) {
  heap *h = (heap *)self;
  if (!bytes) return NULL;
  void *block = ortserveHeapAllocate(h->owner, bytes);
  return block ? block : h->standard->alloc(h->standard, SIZE_MAX / 4);
}

static void heap_free(shim_allocator *self, void *block) {
  if (block) ortserveHeapFree(((heap *)self)->owner, block);
}

static void *heap_info(shim_allocator *self) {
  shim_allocator *standard = ((heap *)self)->standard;
  return standard->info(standard);
}

void *shim_new_heap(void **api, uintptr_t owner, void **allocator, void **memory_info) {
  // That version of OrtAllocator ends with Reserve.
  enum { version = 18, api_default_allocator = 78 };
  shim_allocator *standard;
  void *status = ((void *(*)(shim_allocator **))api[api_default_allocator])(&standard);
  if (status) return status;
  heap *h = malloc(sizeof *h);
  if (!h) abort();
  *h = (heap){{version, heap_alloc, heap_free, heap_info, heap_alloc}, standard, owner};
  *allocator = h;
  *memory_info = standard->info(standard);
  return NULL;
}

// The kernels expect what ONNX Runtime's own allocator gives: this alignment,
// and a few bytes past the end that they may read.
void *shim_allocate(size_t bytes) {
  enum { alignment = 64, overrun = 64 };
  void *block;
  return posix_memalign(&block, alignment, bytes + overrun) ? NULL : block;
}
