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
  heap *heap;
  uintptr_t account;
  void *options;
  int starved;
  // objects counts the bytes that the run holds from operator new, and granted those that it may.
  int64_t objects, granted;
} run;

// current is the run that this thread called. A pool's threads have none.
static __thread run *current;

// Objects are charged a step at a time, and the first step is free.
enum { object_step = 256 << 10, max_scratch = 64 << 20 };

shim_outcome shim_run(void *session, void **values, char **names, int inputs, int outputs, void *options,
                      void *allocator, uintptr_t account) {
  run r = {allocator, account, options, .granted = object_step};
  current = allocator ? &r : NULL;
  void *status = RunOrtSessionWithOptions(session, values, names, inputs, values + inputs, names + inputs, outputs, options);
  current = NULL;
  return (shim_outcome){status, r.starved};
}

// starve ends the run after the operator in progress.
static void starve(run *r) {
  r->starved = 1;
  ReleaseOrtStatus(RunOptionsSetTerminate(r->options));
}

// While Go finds room, other models may free their memory on this thread, which is no part of the run.
static void *allocate(heap *h, size_t bytes) {
  run *r = current;
  current = NULL;
  void *block = ortserveHeapAllocate(h->owner, r ? r->account : 0, bytes);
  current = r;
  return block;
}

static int charge(run *r, int64_t bytes) {
  current = NULL;
  int fits = ortserveRunCharge(r->account, bytes);
  current = r;
  return fits;
}

void shim_run_took(int64_t bytes) {
  if (current) current->objects += bytes;
}

// Not all code survives an exception, so a run that is out of room first gets
// some grace in which to end its operator, and after a refusal some more in
// which to unwind. Beside a pool, only what cannot be scratch is refused.
int shim_run_may_take(size_t bytes) {
  enum { grace = 8 << 20 };
  run *r = current;
  if (!r) return 1;
  int64_t lacking = r->objects + (int64_t)(bytes < SIZE_MAX / 4 ? bytes : SIZE_MAX / 4) - r->granted;
  if (lacking <= 0) return 1;
  if (!r->starved && charge(r, lacking + object_step)) {
    r->granted += lacking + object_step;
    return 1;
  }
  int had_grace = r->starved;
  starve(r);
  if (r->heap->has_pool) return bytes <= max_scratch;
  r->granted += grace;
  return !had_grace && lacking <= grace;
}

// Some operators take scratch memory inside a parallel loop, where an exception
// hangs the run for good. So the pool's threads are never refused. The caller's thread
// has a part in such loops too: it gets any block that may be scratch, and if
// that does not fit, its run ends after the operator instead.
static void *allocate_beside_pool(heap *h, size_t bytes) {
  if (!current) return shim_allocate(bytes);
  void *block = current->starved ? NULL : allocate(h, bytes);
  if (block || bytes > max_scratch) return block;
  starve(current);
  return shim_allocate(bytes);
}

void shim_heap_has_pool(void *allocator) { ((heap *)allocator)->has_pool = 1; }

// ONNX Runtime takes no NULL for an answer, only an exception, which C cannot
// throw. So its own allocator is asked for more than any machine has.
static void *heap_alloc(shim_allocator *self, size_t bytes) {
  heap *h = (heap *)self;
  if (!bytes) return NULL;
  void *block = h->has_pool ? allocate_beside_pool(h, bytes) : allocate(h, bytes);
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
