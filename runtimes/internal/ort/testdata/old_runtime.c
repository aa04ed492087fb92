// An ONNX Runtime that is too old to use. Its version also tells whether
// telemetry was off when it was loaded.
#include <stdlib.h>

static const char *version;

__attribute__((constructor)) static void start(void) {
	const char *off = getenv("ORT_DISABLE_TELEMETRY");
	version = off && *off == '1' ? "1.9.1" : "1.9.1-with-telemetry";
}

static const char *get_version(void) { return version; }

const void *OrtGetApiBase(void) {
	static const void *base[] = {NULL, get_version};
	return base;
}
