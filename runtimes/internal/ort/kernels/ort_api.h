// The calls into ONNX Runtime that present our operators to it.
#ifndef ORTSERVE_ORT_API_H
#define ORTSERVE_ORT_API_H

#include "operator.h"

// ort_api is OrtApi, which only ever grows at its end. Each call returns an OrtStatus.
extern void **ort_api;
#define API(index, ...) ((void *(*)(__VA_ARGS__))ort_api[index])
#define CreateStatus API(0, int, const char *)
#define CreateCustomOpDomain API(26, const char *, void **)
#define CustomOpDomain_Add API(27, void *, const void *)
#define AddCustomOpDomain API(28, void *, void *)
#define GetTensorMutableData API(51, void *, void **)
#define KernelInfoGetAttribute_float API(85, const void *, const char *, float *)
#define KernelInfoGetAttribute_int64 API(86, const void *, const char *, int64_t *)
#define KernelInfoGetAttribute_string API(87, const void *, const char *, char *, size_t *)
#define KernelContext_GetInputCount API(88, void *, size_t *)
#define KernelContext_GetInput API(90, void *, size_t, void **)
#define KernelContext_GetOutput API(91, void *, size_t, const int64_t *, size_t, void **)
#define ReleaseStatus ((void (*)(void *))ort_api[93])
#define ReleaseCustomOpDomain ((void (*)(void *))ort_api[101])
#define KernelInfoGetAttributeArray_int64 API(163, const void *, const char *, int64_t *, size_t *)
#define KernelInfo_GetInputCount API(230, const void *, size_t *)
#define KernelInfo_GetOutputCount API(231, const void *, size_t *)
#define KernelInfoGetConstantInput_tensor API(249, const void *, size_t, int *, void **)
#define KernelContext_ParallelFor API(274, void *, void (*)(void *, size_t), size_t, size_t, void *)
#define GetTensorElementTypeAndShapeDataReference API(414, void *, int *, const int64_t **, size_t *)

enum { status_failed = 1, status_invalid_argument = 2 };

// element_type is ONNX's number for a letter of an operation's inputs or outputs.
int element_type(char letter);
// find_operation gives null for a name that is not one.
const operation *find_operation(const char *name);
// read_attributes reads those whose names start with a prefix.
attributes read_attributes(const void *info, const char *prefix);
// read_tensor leaves the tensor as it is for a null OrtValue. It returns an OrtStatus.
void *read_tensor(void *value, tensor *);

// These are the Chain operator, which runs many of the others.
void *create_chain(const void *info, operators *, void **kernel);
void *compute_chain(void *kernel, void *context);
void destroy_chain(void *kernel);

#endif
