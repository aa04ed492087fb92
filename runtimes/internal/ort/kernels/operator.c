// Presents each operation to ONNX Runtime as a custom operator.
#include "operator.h"

#include <stdlib.h>
#include <string.h>

instruction_set loops;

// api is OrtApi, which only ever grows at its end. Each call returns an OrtStatus.
static void **api;
#define API(index, ...) ((void *(*)(__VA_ARGS__))api[index])
#define CreateStatus API(0, int, const char *)
#define CreateCustomOpDomain API(26, const char *, void **)
#define CustomOpDomain_Add API(27, void *, const void *)
#define AddCustomOpDomain API(28, void *, void *)
#define GetTensorMutableData API(51, void *, void **)
#define KernelInfoGetAttribute_float API(85, const void *, const char *, float *)
#define KernelInfoGetAttribute_int64 API(86, const void *, const char *, int64_t *)
#define KernelContext_GetInputCount API(88, void *, size_t *)
#define KernelContext_GetInput API(90, void *, size_t, void **)
#define KernelContext_GetOutput API(91, void *, size_t, const int64_t *, size_t, void **)
#define ReleaseStatus ((void (*)(void *))api[93])
#define ReleaseCustomOpDomain ((void (*)(void *))api[101])
#define KernelContext_ParallelFor API(274, void *, void (*)(void *, size_t), size_t, size_t, void *)
#define GetTensorElementTypeAndShapeDataReference API(414, void *, int *, const int64_t **, size_t *)

enum { status_failed = 1, status_invalid_argument = 2 };

// custom_op starts as OrtCustomOp does at version 16.
typedef struct custom_op {
  uint32_t version;
  void *old_create;
  const char *(*name)(const struct custom_op *);
  const char *(*provider)(const struct custom_op *);
  int (*input_type)(const struct custom_op *, size_t);
  size_t (*input_count)(const struct custom_op *);
  int (*output_type)(const struct custom_op *, size_t);
  size_t (*output_count)(const struct custom_op *);
  void *old_compute;
  void (*destroy)(void *);
  int (*input_characteristic)(const struct custom_op *, size_t);
  int (*output_characteristic)(const struct custom_op *, size_t);
  int (*input_memory)(const struct custom_op *, size_t);
  void *variadic[4];
  void *(*create)(const struct custom_op *, const void *, const void *, void **);
  void *(*compute)(void *, void *);
  void *later_versions[16];

  const operation *operation;
  pool_use *pool;
} custom_op;

typedef struct {
  const operation *operation;
  pool_use *pool;
  loop_cost cost;
  attributes with;
} node;

static int element_type(char letter) { return letter == 'f' ? 1 : letter == 'b' ? 2 : 6; }
static const char *name(const custom_op *op) { return op->operation->name; }
static const char *on_the_cpu(const custom_op *op) { return NULL; }
static int input_type(const custom_op *op, size_t i) { return element_type(op->operation->inputs[i]); }
static size_t input_count(const custom_op *op) { return strlen(op->operation->inputs); }
static int output_type(const custom_op *op, size_t i) { return element_type(op->operation->outputs[i]); }
static size_t output_count(const custom_op *op) { return strlen(op->operation->outputs); }
static int optional_after_first(const custom_op *op, size_t i) { return i > 0; }
static int default_memory(const custom_op *op, size_t i) { return 0; }

static void *create(const custom_op *op, const void *unused_api, const void *info, void **kernel) {
  node *n = *kernel = calloc(1, sizeof *n);
  if (!n) return CreateStatus(status_failed, "out of memory");
  n->operation = op->operation, n->pool = op->pool;
#define READ(type, field) ReleaseStatus(KernelInfoGetAttribute_##type(info, #field, &n->with.field))
  READ(int64, bits), READ(int64, outputs), READ(int64, heads), READ(int64, window), READ(int64, causal), READ(int64, gated);
  READ(float, scale), READ(float, epsilon);
  return NULL;
}

static void *read_input(void *context, size_t index, tensor *t) {
  void *value = NULL, *status = KernelContext_GetInput(context, index, &value);
  if (status || !value) return status;
  int type;
  if ((status = GetTensorElementTypeAndShapeDataReference(value, &type, &t->shape, &t->rank))) return status;
  if (!t->rank) return CreateStatus(status_invalid_argument, "ortserve's operator takes no scalar");
  t->elements = 1;
  for (size_t axis = 0; axis < t->rank; axis++) t->elements *= t->shape[axis];
  return GetTensorMutableData(value, (void **)&t->data);
}

static void *compute(void *kernel, void *context) {
  node *n = kernel;
  call c = {.with = n->with, .pool = n->pool, .cost = &n->cost, .context = context};
  size_t count = 0;
  c.status = KernelContext_GetInputCount(context, &count);
  for (size_t i = 0; !c.status && i < count && i < most_inputs; i++) c.status = read_input(context, i, &c.inputs[i]);
  const char *unmet = c.status ? NULL : n->operation->run(&c);
  return c.status || !unmet ? c.status : CreateStatus(status_invalid_argument, unmet);
}

void *output(call *c, size_t index, const int64_t *shape, size_t rank) {
  void *value = NULL, *data = NULL;
  if (!c->status) c->status = KernelContext_GetOutput(c->context, index, shape, rank, &value);
  if (!c->status && value) c->status = GetTensorMutableData(value, &data);
  return data;
}

void run_on_pool(call *c, void (*task)(void *, size_t), void *job, size_t tasks) {
  if (!c->status) c->status = KernelContext_ParallelFor(c->context, task, tasks, 0, job);
}

static const operation *const operations[] = {
    &product_operation,          &quantized_product_operation,  &quantize_operation, &panel_rows_operation,
    &cached_attention_operation, &sequence_attention_operation, &norm_operation,
    &paged_attention_operation,  &write_cache_operation,
};
enum { operation_count = sizeof operations / sizeof *operations };

void *add_operators(void **ort_api, void *session_options, operators *all) {
  if (!api) api = ort_api;
  custom_op *ops = all->ops = calloc(operation_count, sizeof *ops);
  if (!ops) return CreateStatus(status_failed, "out of memory");
  void *status = CreateCustomOpDomain("ortserve", &all->domain);
  for (size_t i = 0; !status && i < operation_count; i++) {
    ops[i] = (custom_op){
        .version = 16, .operation = operations[i], .pool = &all->pool, .name = name, .provider = on_the_cpu,
        .input_type = input_type, .input_count = input_count, .input_characteristic = optional_after_first,
        .output_type = output_type, .output_count = output_count, .output_characteristic = optional_after_first,
        .input_memory = default_memory, .create = create, .compute = compute, .destroy = free,
    };
    status = CustomOpDomain_Add(all->domain, &ops[i]);
  }
  return status ? status : AddCustomOpDomain(session_options, all->domain);
}

void free_operators(operators *all) {
  if (all->domain) ReleaseCustomOpDomain(all->domain);
  free(all->ops);
  free(all);
}
