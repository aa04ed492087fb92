// Presents each operation to ONNX Runtime as a custom operator.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "ort_api.h"

instruction_set loops;

void **ort_api;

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
  int (*least_inputs)(const struct custom_op *), (*inputs_are_alike)(const struct custom_op *);
  int (*least_outputs)(const struct custom_op *), (*outputs_are_alike)(const struct custom_op *);
  void *(*create)(const struct custom_op *, const void *, const void *, void **);
  void *(*compute)(void *, void *);
  void *later_versions[16];

  const operation *operation;
  operators *session;
} custom_op;

typedef struct {
  const operation *operation;
  operators *session;
  loop_cost cost;
  attributes with;
} node;

int element_type(char letter) { return letter == 'f' ? 1 : letter == 'b' ? 2 : 6; }
static const char *name(const custom_op *op) { return op->operation->name; }
static const char *on_the_cpu(const custom_op *op) { return NULL; }
static int input_type(const custom_op *op, size_t i) { return element_type(op->operation->inputs[i]); }
static size_t input_count(const custom_op *op) { return strlen(op->operation->inputs); }
static int output_type(const custom_op *op, size_t i) { return element_type(op->operation->outputs[i]); }
static size_t output_count(const custom_op *op) { return strlen(op->operation->outputs); }
static int optional_after_first(const custom_op *op, size_t i) { return i > 0; }
static int default_memory(const custom_op *op, size_t i) { return 0; }

attributes read_attributes(const void *info, const char *prefix) {
  attributes with = {0};
  char name[64];
#define READ(type, field) \
  snprintf(name, sizeof name, "%s" #field, prefix), ReleaseStatus(KernelInfoGetAttribute_##type(info, name, &with.field))
  READ(int64, bits), READ(int64, outputs), READ(int64, heads), READ(int64, window), READ(int64, causal), READ(int64, gated);
  READ(int64, picks), READ(int64, normalizes), READ(int64, activation);
  READ(int64, height), READ(int64, width), READ(int64, stride), READ(int64, padding);
  READ(int64, format), READ(int64, rounds), READ(int64, offset), READ(int64, narrowed), READ(float, scale), READ(float, epsilon);
  return with;
}

static void *create(const custom_op *op, const void *unused_api, const void *info, void **kernel) {
  node *n = *kernel = malloc(sizeof *n);
  if (!n) return CreateStatus(status_failed, "out of memory");
  *n = (node){.operation = op->operation, .session = op->session, .with = read_attributes(info, "")};
  return NULL;
}

void *read_tensor(void *value, tensor *t) {
  if (!value) return NULL;
  void *status = GetTensorElementTypeAndShapeDataReference(value, &t->type, &t->shape, &t->rank);
  if (status) return status;
  if (!t->rank) return CreateStatus(status_invalid_argument, "ortserve's operator takes no scalar");
  t->elements = 1;
  for (size_t axis = 0; axis < t->rank; axis++) t->elements *= t->shape[axis];
  return GetTensorMutableData(value, (void **)&t->data);
}

static void *node_output(call *c, size_t index, const int64_t *shape, size_t rank) {
  void *value = NULL, *data = NULL;
  c->status = KernelContext_GetOutput(c->context, index, shape, rank, &value);
  if (!c->status && value) c->status = GetTensorMutableData(value, &data);
  return data;
}

static void *compute(void *kernel, void *context) {
  node *n = kernel;
  call c = {
      .with = n->with, .pool = &n->session->pool, .observed = &n->session->observed, .cost = &n->cost,
      .adapted = n->session->adapted, .context = context, .allocate = node_output,
  };
  size_t count = 0;
  c.status = KernelContext_GetInputCount(context, &count);
  for (size_t i = 0; !c.status && i < count && i < most_inputs; i++) {
    void *value = NULL;
    if (!(c.status = KernelContext_GetInput(context, i, &value))) c.status = read_tensor(value, &c.inputs[i]);
  }
  const char *unmet = c.status ? NULL : n->operation->run(&c);
  return c.status || !unmet ? c.status : CreateStatus(status_invalid_argument, unmet);
}

void run_on_pool(call *c, void (*task)(void *, size_t), void *job, size_t tasks) {
  if (!c->status) c->status = KernelContext_ParallelFor(c->context, task, tasks, 0, job);
}

static const operation *const operations[] = {
    &route_operation,            &dispatch_operation,           &combine_operation,
    &observe_operation,          &likeliest_operation,          &rescore_operation,
    &convolution_operation,      &delta_rule_operation,
    &windows_operation,          &window_maxima_operation,      &filter_channels_operation, &winograd_operation,
    &product_operation,          &quantized_product_operation,  &quantize_operation, &panel_rows_operation,
    &sequence_attention_operation, &norm_operation, &mean_operation, &low_rank_operation,
    &paged_attention_operation,  &write_cache_operation,
};
enum { operation_count = sizeof operations / sizeof *operations };

const operation *find_operation(const char *name) {
  for (size_t i = 0; i < operation_count; i++) {
    if (!strcmp(operations[i]->name, name)) return operations[i];
  }
  return NULL;
}

static int any_type(const custom_op *op, size_t i) { return 0; }
static int variadic(const custom_op *op, size_t i) { return 2; }
static int at_least_one(const custom_op *op) { return 1; }
static int unalike(const custom_op *op) { return 0; }
static void *start_chain(const custom_op *op, const void *unused_api, const void *info, void **kernel) {
  return create_chain(info, op->session, kernel);
}

// as_chain takes any number of inputs and outputs, of any types.
static custom_op as_chain(custom_op op) {
  static const operation chain = {"Chain", "*", "*"};
  op.operation = &chain, op.input_type = op.output_type = any_type, op.input_characteristic = op.output_characteristic = variadic;
  op.least_inputs = op.least_outputs = at_least_one, op.inputs_are_alike = op.outputs_are_alike = unalike;
  op.create = start_chain, op.compute = compute_chain, op.destroy = destroy_chain;
  return op;
}

void *add_operators(void **api, void *session_options, operators *all) {
  if (!ort_api) ort_api = api;
  pthread_mutex_init(&all->chain_lock, NULL);
  custom_op *ops = all->ops = calloc(operation_count + 1, sizeof *ops);
  if (!ops) return CreateStatus(status_failed, "out of memory");
  for (size_t i = 0; i < operation_count; i++) {
    ops[i] = (custom_op){
        .version = 16, .operation = operations[i], .session = all, .name = name, .provider = on_the_cpu,
        .input_type = input_type, .input_count = input_count, .input_characteristic = optional_after_first,
        .output_type = output_type, .output_count = output_count, .output_characteristic = optional_after_first,
        .input_memory = default_memory, .create = create, .compute = compute, .destroy = free,
    };
  }
  ops[operation_count] = as_chain(ops[0]);
  void *status = CreateCustomOpDomain("ortserve", &all->domain);
  for (size_t i = 0; !status && i <= operation_count; i++) status = CustomOpDomain_Add(all->domain, &ops[i]);
  return status ? status : AddCustomOpDomain(session_options, all->domain);
}

void free_operators(operators *all) {
  if (all->domain) ReleaseCustomOpDomain(all->domain);
  for (size_t i = 0; i < most_buffers; i++) free(all->buffers[i].memory);
  pthread_mutex_destroy(&all->chain_lock);
  free(all->ops);
  free(all);
}
