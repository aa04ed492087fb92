#include "shim.h"

#ifdef __GLIBC__
#include <malloc.h>
#endif

void shim_free(void *a, void *memory) { ((shim_allocator *)a)->free(a, memory); }

void shim_return_freed_memory(void) {
#ifdef __GLIBC__
  malloc_trim(0);
#endif
}
