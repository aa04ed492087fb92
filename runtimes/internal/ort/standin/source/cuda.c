// A stand-in for NVIDIA's driver, CUDA 13 runtime, cuBLAS and cuDNN, in one
// library. Memory and copies are real; kernels are checked and named, not run.
// Each event is a line in the file STANDIN_TRACE: kind, device, bytes, name.
#define _GNU_SOURCE
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { invalid_value = 1, out_of_memory = 2, invalid_configuration = 9, illegal_address = 700, unsupported = 801, capture_unsupported = 900, capture_invalidated = 901 };
enum { devices = 2, max_blocks = 1 << 16, max_kernels = 1 << 16 };
static const size_t device_bytes = (size_t)16 << 30;

static pthread_mutex_t lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
static void unlock(int *unused) { pthread_mutex_unlock(&lock); }
#define LOCKED __attribute__((cleanup(unlock))) int locked = pthread_mutex_lock(&lock)

// As in CUDA, these belong to the thread.
static __thread int device, last_error;

static int capability(void) { return atoi(getenv("STANDIN_CAPABILITY") ?: "90"); }

static int trace(const char *kind, size_t bytes, const char *name) {
  LOCKED;
  static int file;
  if (!file) file = open(getenv("STANDIN_TRACE") ?: "/dev/null", O_WRONLY | O_APPEND | O_CREAT, 0600);
  dprintf(file, "%s %d %zu %s\n", kind, device, bytes, name);
  return 0;
}

static int fault(int status, const char *what) {
  trace("fault", 0, what);
  return last_error = status;
}

// Devices.

int cuInit(void) { return 0; }
int cuDriverGetVersion(int *version) { *version = 13000; return 0; }
int cuDeviceGetCount(int *count) { *count = devices; return 0; }
int cuDeviceGet(int *handle, int index) { *handle = index; return 0; }
int cuDeviceGetName(char *name) { strcpy(name, "Stand-in GPU"); return 0; }
int cuMemGetInfo_v2(size_t *free_bytes, size_t *total) { *free_bytes = *total = device_bytes; return 0; }

static int shared_memory(void) { return (capability() < 80 ? 64 : capability() == 80 ? 163 : capability() == 90 ? 227 : 99) << 10; }

int cuDeviceGetAttribute(int *value, int attribute) {
  switch (attribute) {
  case 75: *value = capability() / 10; break;
  case 76: *value = capability() % 10; break;
  case 16: *value = 100; break;
  case 81: case 97: *value = shared_memory(); break;
  default: *value = 1024;
  }
  return 0;
}

int cudaGetDeviceProperties(char *properties) {
  // Offsets into cudaDeviceProp, from totalGlobalMem to sharedMemPerBlockOptin.
  const struct { int at; size_t value; } sizes[] = {{288, device_bytes}, {296, 48 << 10}, {624, shared_memory()}, {672, shared_memory()}};
  const struct { int at, value; } counts[] = {
      {304, 65536}, {308, 32}, {320, 1024}, {324, 1024}, {328, 1024}, {332, 64}, {336, 0x7fffffff}, {340, 65535}, {344, 65535},
      {360, capability() / 10}, {364, capability() % 10}, {384, 100}, {604, 2048}, {668, 1}};
  memset(properties, 0, 1008);
  for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++) memcpy(properties + sizes[i].at, &sizes[i].value, sizeof(size_t));
  for (size_t i = 0; i < sizeof counts / sizeof *counts; i++) memcpy(properties + counts[i].at, &counts[i].value, sizeof(int));
  return cuDeviceGetName(properties);
}

#define SAME(name, as) int name() __attribute__((alias(#as)));
SAME(cudaDeviceGetAttribute, cuDeviceGetAttribute) SAME(cudaGetDeviceCount, cuDeviceGetCount) SAME(cudaMemGetInfo, cuMemGetInfo_v2)
SAME(cudaDriverGetVersion, cuDriverGetVersion) SAME(cudaRuntimeGetVersion, cuDriverGetVersion)

int cudaSetDevice(int index) { device = index; return 0; }
int cudaGetDevice(int *index) { *index = device; return 0; }
int cudaPeekAtLastError(void) { return last_error; }
int cudaGetLastError(void) { int status = last_error; last_error = 0; return status; }
const char *cudaGetErrorString(int status) {
  return status == out_of_memory ? "out of memory" : status == illegal_address ? "an illegal memory access was encountered" : "the stand-in refuses";
}

const char *cudaGetErrorName(int status) { return cudaGetErrorString(status); }
size_t cudnnGetVersion(void) { return 91300; }

// Streams. Nothing orders two of them, so work on one before another's has been
// waited for is a race. That holds only while one goroutine uses the device.

static struct { int busy, device; void *stream; } working;

// A capture records its stream's work. Meanwhile no thread may wait or free, and only its own may allocate.
static struct { void *stream; pthread_t thread; int open, spoiled; } capture;

static int is_captured(void *stream) { return capture.open && capture.stream == stream; }

static int spoils_capture(const char *what) {
  LOCKED;
  if (capture.open) capture.spoiled = 1;
  return capture.open ? fault(capture_unsupported, what) : 0;
}

static int enqueue(void *stream, const char *kind, size_t bytes, const char *name) {
  LOCKED;
  if (is_captured(stream)) return trace("capture", bytes, name);
  if (working.busy && (working.stream != stream || working.device != device)) trace("race", 0, "");
  working.busy = 1, working.stream = stream, working.device = device;
  return trace(kind, bytes, name);
}

int cudaStreamSynchronize(void *stream) {
  LOCKED;
  if (getenv("STANDIN_LOST")) return last_error = illegal_address;
  if (spoils_capture("a wait during a capture")) return last_error;
  if (working.stream == stream && (stream || working.device == device)) working.busy = 0;
  return trace("wait", 0, "");
}

int cudaDeviceSynchronize(void) { return cudaStreamSynchronize(working.stream); }

// Graphs. Kernels' arguments are not read, so any memory that is freed may have been one's.

static size_t frees;
struct graph { size_t frees; };

int cudaStreamIsCapturing(void *stream, int *status) { *status = is_captured(stream); return 0; }

int cudaStreamBeginCapture(void *stream, int mode) {
  LOCKED;
  if (spoils_capture("a capture during another")) return last_error;
  capture.stream = stream, capture.thread = pthread_self(), capture.open = 1, capture.spoiled = !!getenv("STANDIN_SPOILS_CAPTURES");
  return 0;
}

int cudaStreamEndCapture(void *stream, struct graph **graph) {
  LOCKED;
  if (!is_captured(stream)) return fault(invalid_value, "no capture to end");
  capture.open = 0;
  *graph = capture.spoiled ? NULL : malloc(sizeof **graph);
  return *graph ? 0 : (last_error = capture_invalidated);
}

int cudaGraphInstantiate(struct graph **runnable) {
  (*runnable = malloc(sizeof **runnable))->frees = frees;
  return trace("graph", 0, "");
}

SAME(cudaGraphInstantiateWithFlags, cudaGraphInstantiate)

int cudaGraphLaunch(struct graph *graph, void *stream) {
  if (graph->frees != frees) trace("stale", 0, "");
  return enqueue(stream, "replay", 0, "");
}

int cudaGraphDestroy(struct graph *graph) { free(graph); return 0; }
int cudaGraphExecDestroy(struct graph *graph) { free(graph); return trace("ungraph", 0, ""); }

// Memory. The host faults on a device's addresses; the bytes are elsewhere.

static struct block { char *address, *bytes; size_t size; } blocks[max_blocks];
static int block_count;

static struct block *block_of(const char *address) {
  for (struct block *b = blocks; b < blocks + block_count; b++)
    if (address >= b->address && address < b->address + b->size) return b;
  return NULL;
}

int cudaMalloc(void **memory, size_t size) {
  LOCKED;
  if (capture.thread != pthread_self() && spoils_capture("an allocation during a capture")) return last_error;
  if (size > device_bytes || block_count == max_blocks) return last_error = out_of_memory;
  const char *largest = getenv("STANDIN_LARGEST_ALLOCATION");
  if (largest && size > atoll(largest)) return last_error = out_of_memory;
  *memory = mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  // Fresh memory is not zero, but it is finite in every float type.
  blocks[block_count++] = (struct block){*memory, memset(malloc(size), 0x3c, size), size};
  return trace("allocate", size, "");
}

int cudaFree(void *memory) {
  LOCKED;
  struct block *b = block_of(memory);
  if (!b) return memory ? fault(invalid_value, "freeing what was not allocated") : 0;
  if (spoils_capture("a free during a capture")) return last_error;
  trace("free", b->size, "");
  frees++;
  munmap(b->address, b->size);
  free(b->bytes);
  *b = blocks[--block_count];
  return 0;
}

int cudaMallocHost(void **memory, size_t size) { return (*memory = malloc(size)) ? trace("pin", size, "") : (last_error = out_of_memory); }
int cudaFreeHost(void *memory) { free(memory); return 0; }
SAME(cudaHostAlloc, cudaMallocHost)

// bytes_at is NULL for a range that overruns its block.
static char *bytes_at(char *address, size_t size) {
  struct block *b = block_of(address);
  if (!b) return address;
  return address + size <= b->address + b->size ? b->bytes + (address - b->address) : NULL;
}

int cudaMemcpy2DAsync(char *to, size_t to_pitch, char *from, size_t from_pitch, size_t width, size_t rows, int kind, void *stream) {
  LOCKED;
  if (!width || !rows) return 0;
  char *target = bytes_at(to, to_pitch * (rows - 1) + width), *source = bytes_at(from, from_pitch * (rows - 1) + width);
  if (!target || !source || width > to_pitch || width > from_pitch) return fault(invalid_value, "a copy overruns its memory");
  // An operator's own host memory is another's by the time of a replay.
  if (is_captured(stream) && (target == to || source == from)) trace("fault", width * rows, "a graph holds the host's memory");
  for (size_t row = 0; row < rows; row++) memmove(target + row * to_pitch, source + row * from_pitch, width);
  return enqueue(stream, target == to ? "download" : source == from ? "upload" : "copy", width * rows, "");
}

int cudaMemcpyAsync(char *to, char *from, size_t size, int kind, void *stream) {
  return cudaMemcpy2DAsync(to, size, from, size, size, 1, kind, stream);
}

// Even this may return before a device has its bytes.
int cudaMemcpy(char *to, char *from, size_t size, int kind) {
  LOCKED;
  return cudaMemcpyAsync(to, from, size, kind, NULL) ?: block_of(to) ? 0 : cudaStreamSynchronize(NULL);
}

int cudaMemsetAsync(char *to, int value, size_t size, void *stream) {
  LOCKED;
  if (!size) return 0;
  char *target = bytes_at(to, size);
  if (!target || target == to) return fault(invalid_value, "a fill overruns its memory");
  memset(target, value, size);
  return enqueue(stream, "fill", size, "");
}

int cudaMemset(char *to, int value, size_t size) { return cudaMemsetAsync(to, value, size, NULL) ?: cudaStreamSynchronize(NULL); }

// The provider reads only a kernel's need of shared memory this way.
int cudaMemcpyFromSymbol(void *to, void *symbol, size_t size) { memset(to, 0, size); return 0; }

// Kernels.

typedef struct { unsigned x, y, z; } dim3;
typedef struct { dim3 grid, block; size_t shared; void *stream; } launch;
static __thread launch configured;
static struct { void *function; const char *name; } kernels[max_kernels];
static int kernel_count;

void *__cudaRegisterFatBinary(void *binary) { return binary; }

void __cudaRegisterFunction(void *binary, void *function, const char *name) {
  if (kernel_count < max_kernels) kernels[kernel_count].function = function, kernels[kernel_count++].name = name;
}

int __cudaGetKernel(void **kernel, void *function) { *kernel = function; return 0; }

int __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared, void *stream) {
  configured = (launch){grid, block, shared, stream};
  return 0;
}

int __cudaPopCallConfiguration(dim3 *grid, dim3 *block, size_t *shared, void **stream) {
  *grid = configured.grid, *block = configured.block, *shared = configured.shared, *stream = configured.stream;
  return 0;
}

int cudaLaunchKernel(void *function, dim3 grid, dim3 block, void **arguments, size_t shared, void *stream) {
  const char *name = "unregistered";
  for (int i = 0; i < kernel_count; i++)
    if (kernels[i].function == function) name = kernels[i].name;
  const char *broken = getenv("STANDIN_BROKEN_KERNEL");
  if (broken && strstr(name, broken)) return fault(invalid_value, name);
  size_t threads = (size_t)block.x * block.y * block.z;
  if (!grid.x || !grid.y || !grid.z || grid.y > 65535 || grid.z > 65535 || !threads || threads > 1024 || block.z > 64 || shared > shared_memory())
    return fault(invalid_configuration, name);
  return enqueue(stream, "launch", 0, name);
}

SAME(__cudaLaunchKernel, cudaLaunchKernel) SAME(cudaLaunchCooperativeKernel, cudaLaunchKernel)
int cudaLaunchKernelExC(launch *l, void *function) { return cudaLaunchKernel(function, l->grid, l->block, NULL, l->shared, l->stream); }

// TensorRT's fused attention comes through the driver, as modules.
int cuLaunchKernel(void *function, unsigned x, unsigned y, unsigned z, unsigned width, unsigned height, unsigned depth, unsigned shared, void *stream) {
  return cudaLaunchKernel(function, (dim3){x, y, z}, (dim3){width, height, depth}, NULL, shared, stream);
}

int cudaLaunchHostFunc(void *stream, void (*function)(void *), void *data) {
  if (is_captured(stream)) return fault(capture_unsupported, "a graph calls the host");
  function(data);
  return 0;
}

int cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int *count) { *count = 1; return 0; }
// Its first fields are the kernel's own needs of shared, constant and local memory.
int cudaFuncGetAttributes(size_t *attributes) { memset(attributes, 0, 3 * sizeof *attributes); return 0; }

// The provider learns from this refusal which of its kernels need too much shared memory.
int cudaFuncSetAttribute(void *function, int attribute, int value) {
  enum { most_dynamic_shared_memory = 8 };
  return attribute == most_dynamic_shared_memory && value > shared_memory() ? (last_error = invalid_value) : 0;
}

int cuTensorMapEncodeTiled(void) { return 0; }

int cudaGetDriverEntryPointByVersion(const char *name, void **function, unsigned version, size_t flags, int *found) {
  if (strcmp(name, "cuTensorMapEncodeTiled")) return fault(unsupported, name);
  *function = cuTensorMapEncodeTiled;
  if (found) *found = 0;
  return 0;
}

int cudaEventElapsedTime(float *milliseconds) { *milliseconds = 1; return 0; }
int cublasGetMathMode(void *handle, int *mode) { *mode = 0; return 0; }

#define CREATES(name) int name(void **handle) { *handle = malloc(1); return 0; }
CREATES(cudaStreamCreate) CREATES(cudaStreamCreateWithFlags) CREATES(cudaEventCreate) CREATES(cudaEventCreateWithFlags)
CREATES(cublasCreate_v2) CREATES(cublasLtCreate) CREATES(cudnnCreate) CREATES(cuDevicePrimaryCtxRetain)
CREATES(cuModuleLoadData) CREATES(cuModuleGetFunction)

#define MULTIPLIES(name) int name() { return trace(capture.open ? "capture" : "launch", 0, #name); }
MULTIPLIES(cublasGemmEx) MULTIPLIES(cublasGemmBatchedEx) MULTIPLIES(cublasGemmStridedBatchedEx) MULTIPLIES(cublasSgemm_v2)
MULTIPLIES(cublasSgemmBatched) MULTIPLIES(cublasSgemmStridedBatched) MULTIPLIES(cublasSgeam) MULTIPLIES(cublasScopy_v2)

#define SUCCEEDS(name) int name() { return 0; }
SUCCEEDS(__cudaRegisterFatBinaryEnd) SUCCEEDS(__cudaUnregisterFatBinary) SUCCEEDS(__cudaRegisterVar)
SUCCEEDS(cudaStreamDestroy) SUCCEEDS(cudaStreamWaitEvent) SUCCEEDS(cudaEventDestroy) SUCCEEDS(cudaEventRecord) SUCCEEDS(cudaEventSynchronize)
SUCCEEDS(cublasDestroy_v2) SUCCEEDS(cublasLtDestroy) SUCCEEDS(cublasSetStream_v2) SUCCEEDS(cublasSetMathMode)
SUCCEEDS(cudnnDestroy) SUCCEEDS(cudnnSetStream) SUCCEEDS(cuFuncSetAttribute) SUCCEEDS(cuFuncSetCacheConfig) SUCCEEDS(cuModuleUnload)
SUCCEEDS(cuDevicePrimaryCtxRelease_v2) SUCCEEDS(cuCtxPushCurrent_v2) SUCCEEDS(cuCtxPopCurrent_v2)

// The provider links against the rest, and our graphs must reach none of it.
#define LACKS(name) int name() { return fault(unsupported, #name); }
LACKS(cudnnBackendCreateDescriptor) LACKS(cuGetErrorName) LACKS(cuLaunchCooperativeKernel)
LACKS(cuLinkAddData_v2) LACKS(cuLinkAddFile_v2) LACKS(cuLinkComplete) LACKS(cuLinkCreate_v2) LACKS(cuLinkDestroy)
LACKS(cublasDcopy_v2) LACKS(cublasDgeam) LACKS(cublasDgemmBatched) LACKS(cublasDgemmStridedBatched) LACKS(cublasDgemm_v2)
LACKS(cublasDgetrfBatched) LACKS(cublasDgetriBatched) LACKS(cublasGetStatusName) LACKS(cublasGetStatusString) LACKS(cublasLtMatmul)
LACKS(cublasLtMatmulAlgoConfigSetAttribute) LACKS(cublasLtMatmulAlgoGetHeuristic) LACKS(cublasLtMatmulAlgoInit)
LACKS(cublasLtMatmulDescCreate) LACKS(cublasLtMatmulDescDestroy) LACKS(cublasLtMatmulDescSetAttribute)
LACKS(cublasLtMatmulPreferenceCreate) LACKS(cublasLtMatmulPreferenceDestroy) LACKS(cublasLtMatmulPreferenceSetAttribute)
LACKS(cublasLtMatrixLayoutCreate) LACKS(cublasLtMatrixLayoutDestroy) LACKS(cublasLtMatrixLayoutSetAttribute) LACKS(cublasLtMatrixTransform)
LACKS(cublasLtMatrixTransformDescCreate) LACKS(cublasLtMatrixTransformDescDestroy) LACKS(cublasSgetrfBatched) LACKS(cublasSgetriBatched)
LACKS(cublasSscal_v2) LACKS(cudaFreeAsync)
LACKS(cudaKernelSetAttributeForDevice) LACKS(cudaLibraryGetKernel) LACKS(cudaLibraryLoadData)
LACKS(cudaLibraryUnload) LACKS(cudaMallocFromPoolAsync) LACKS(cudaMemPoolCreate) LACKS(cudaMemPoolDestroy) LACKS(cudaMemPoolGetAttribute)
LACKS(cudaMemPoolSetAttribute) LACKS(cudaMemPoolTrimTo) LACKS(cudaPointerGetAttributes)
