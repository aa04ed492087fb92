#include "_cgo_export.h"
#include "shim.h"

typedef struct {
  shim_allocator table;
  shim_allocator *standard;
  uintptr_t owner;
  int has_pool;
} heap;

void *RunOptionsSetTerminate(void *options);
void *RunOrtSessionWithOptions(void *session, void **inputs, char **input_names, int input_count,
                               void **outputs, char **output_names, int output_count, void *options);

typedef struct {
  void *options;
  int starved;
} run;

// current is the run that this thread called. A pool's threads have none.
static __thread run *current;

shim_outcome shim_run(void *session, void **values, char **names, int inputs, int outputs, void *options) {
  run r = {options, 0};
  current = &r;
  void *status = RunOrtSessionWithOptions(session, values, names, inputs, values + inputs, names + inputs, outputs, options);
  current = NULL;
  return (shim_outcome){status, r.starved};
}

// Some operators take scratch memory inside a parallel loop, where an exception
// hangs the run for good. So the pool's threads are never refused. The caller's thread
// has a part in such loops too: it gets any block that may be scratch, and if
// that does not fit, its run ends after the operator instead.
static void *allocate_beside_pool(heap *h, size_t bytes) {
  enum { max_scratch = 64 << 20 };
  if (!current) return shim_allocate(bytes);
  void *block = current->starved ? NULL : ortserveHeapAllocate(h->owner, bytes);
  if (block || bytes > max_scratch) return block;
  current->starved = 1;
  ReleaseOrtStatus(RunOptionsSetTerminate(current->options));
  return shim_allocate(bytes);
}

void shim_heap_has_pool(void *allocator) { ((heap *)allocator)->has_pool = 1; }

// ONNX Runtime takes no NULL for an answer, only an exception, which C cannot
// throw. So its own allocator is asked for more than any machine has.
static void *heap_alloc(shim_allocator *self, size_t bytes) {
  heap *h = (heap *)self;
  if (!bytes) return NULL;
  void *block = h->has_pool ? allocate_beside_pool(h, bytes) : ortserveHeapAllocate(h->owner, bytes);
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
  *h = (heap){{version, heap_alloc, heap_free, heap_info, heap_alloc}, standard, owner, 0};
  *allocator = h;
  *memory_info = standard->info(standard);
  return NULL;
}

// The kernels expect what ONNX Runtime's own allocator gives: this alignment,
// and a few bytes past the end that they may read.
void *shim_allocate(size_t bytes) {
  enum { alignment = 64, overrun = 64 };
  void *block;
  return bytes > SIZE_MAX - overrun || posix_memalign(&block, alignment, bytes + overrun) ? NULL : block;
}
