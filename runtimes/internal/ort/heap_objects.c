// ONNX Runtime asks a session's allocator only for tensors. The text of strings,
// a Loop's list of results and the like come from C++'s operator new, which a
// program may replace. These two do, under their mangled names, and the array,
// sized and nothrow forms call them.
#define _GNU_SOURCE
#include "shim.h"

#ifdef __linux__
#include <dlfcn.h>
#include <malloc.h>

static int64_t cost(void *object) { return malloc_usable_size(object) + sizeof(size_t); }

// C cannot throw, but the C++ library has a function that does.
static void throw_bad_alloc(void) {
  void *library = dlopen("libstdc++.so.6", RTLD_LAZY | RTLD_NOLOAD);
  void (*thrower)(void) = library ? dlsym(library, "_ZSt17__throw_bad_allocv") : NULL;
  if (thrower) thrower();
  abort();
}

// operator new(size_t)
void *_Znwm(size_t bytes) {
  void *object = shim_run_may_take(bytes) ? malloc(bytes ? bytes : 1) : NULL;
  if (!object) throw_bad_alloc();
  shim_run_took(cost(object));
  return object;
}

// operator delete(void *)
void _ZdlPv(void *object) {
  if (object) shim_run_took(-cost(object));
  free(object);
}
#endif
