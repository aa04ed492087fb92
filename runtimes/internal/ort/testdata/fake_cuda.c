// A stand-in for the NVIDIA driver, which FAKE_* variables steer. As CUDA's
// libraries may, it takes over signals when it starts.
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static int setting(const char *name, int otherwise) {
	const char *value = getenv(name);
	return value ? atoi(value) : otherwise;
}

static void stolen(int number) { _exit(100 + number); }

int cuInit(unsigned flags) {
	signal(SIGTERM, stolen);
	signal(SIGSEGV, stolen);
	return setting("FAKE_STATUS", 0);
}

int cuGetErrorName(int status, const char **name) {
	*name = status == 803 ? "CUDA_ERROR_SYSTEM_DRIVER_MISMATCH" : NULL;
	return *name == NULL;
}

int cuDriverGetVersion(int *version) { *version = setting("FAKE_VERSION", 13000); return 0; }
int cuDeviceGetCount(int *count) { *count = setting("FAKE_DEVICES", 2); return 0; }
int cuDeviceGet(int *device, int index) { *device = index; return 0; }
int cuDeviceGetName(char *name, int size, int device) { snprintf(name, size, "Fake GPU %d", device); return 0; }

int cuDeviceGetAttribute(int *value, int attribute, int device) {
	int capability = setting("FAKE_CAPABILITY", 90);
	*value = attribute == 75 ? capability / 10 : capability % 10;
	return 0;
}

static int contexts[2];
static __thread int *current;

int cuDevicePrimaryCtxRetain(int **context, int device) { *context = &contexts[device]; return 0; }
int cuDevicePrimaryCtxRelease_v2(int device) { return 0; }
int cuCtxPushCurrent_v2(int *context) { current = context; return 0; }
int cuCtxPopCurrent_v2(int **context) { *context = current; current = NULL; return 0; }

int cuMemGetInfo_v2(size_t *free_bytes, size_t *total_bytes) {
	if (!current) return 201;
	*free_bytes = (size_t)(10 + (current - contexts)) << 30;
	*total_bytes = (size_t)80 << 30;
	return 0;
}

// The real CUDA provider links against this.
int cuTensorMapEncodeTiled(void) { return 801; }
