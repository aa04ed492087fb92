// Chain runs many of our operators as one node. ONNX Runtime spends microseconds
// on each node and each loop, which would be a quarter of a small model's step.
//
// Step n has the attributes "n.operator", "n.reads" and "n.writes", and its
// operator's own after the same prefix. Its values are numbered through the
// node's inputs, then the node's outputs, and then the buffers. An omitted one is -1.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "ort_api.h"

enum { most_outputs = 3, most_rank = 4, most_steps = 1 << 16 };

typedef struct {
  tensor tensor;
  int64_t shape[most_rank];
  bool constant;
} value;

typedef struct {
  const operation *operation;
  attributes with;
  loop_cost cost;
  int32_t inputs[most_inputs], outputs[most_outputs];
} step;

typedef struct {
  operators *session;
  size_t step_count, input_count, output_count;
  step *steps;
  value *values;
} chain;

// chain_run starts with the call, which each step in turn is given.
typedef struct {
  call call;
  chain *chain;
  // step is the one that is running, or the next.
  step *step;
} chain_run;

static size_t value_count(const chain *all) { return all->input_count + all->output_count + most_buffers; }

static void *refuse(const char *why) { return CreateStatus(status_invalid_argument, why); }

// set_value copies the shape, which is then as near as the value and outlives its source.
static bool set_value(value *v, tensor t) {
  if (t.rank > most_rank) return false;
  for (size_t axis = 0; axis < t.rank; axis++) v->shape[axis] = t.shape[axis];
  v->tensor = t, v->tensor.shape = v->shape;
  return true;
}

static void *read_value(void *source, value *v) {
  tensor t = {0};
  void *status = read_tensor(source, &t);
  return status || set_value(v, t) ? status : refuse("ortserve's chain takes no tensor of that rank");
}

// read_numbers refuses more values than an operator has letters for.
static void *read_numbers(const void *info, const char *name, const chain *all, const char *letters, int32_t *into, size_t room) {
  int64_t numbers[most_inputs];
  size_t count = strlen(letters) < room ? strlen(letters) : room;
  void *status = KernelInfoGetAttributeArray_int64(info, name, numbers, &count);
  for (size_t i = 0; !status && i < room; i++) {
    if (i < count && (numbers[i] < -1 || numbers[i] >= (int64_t)value_count(all))) return refuse("ortserve's chain has no such value");
    into[i] = i < count ? numbers[i] : -1;
  }
  return status;
}

static void *read_step(const void *info, const chain *all, size_t index, step *s) {
  char prefix[24], name[48], operator[48];
  snprintf(prefix, sizeof prefix, "%zu.", index);
#define NAMED(suffix) (snprintf(name, sizeof name, "%s" suffix, prefix), name)
  void *status = KernelInfoGetAttribute_string(info, NAMED("operator"), operator, &(size_t){sizeof operator});
  if (status) return status;
  if (!(s->operation = find_operation(operator))) return refuse("ortserve's chain has no such operator");
  s->with = read_attributes(info, prefix);
  if ((status = read_numbers(info, NAMED("reads"), all, s->operation->inputs, s->inputs, most_inputs))) return status;
  if ((status = read_numbers(info, NAMED("writes"), all, s->operation->outputs, s->outputs, most_outputs))) return status;
  for (size_t i = 0; i < most_outputs; i++) {
    if (s->outputs[i] < 0) continue;
    size_t uses = s->outputs[i] < all->input_count;
    for (size_t other = 0; other < most_inputs; other++) uses += s->inputs[other] == s->outputs[i];
    for (size_t other = 0; other < i; other++) uses += s->outputs[other] == s->outputs[i];
    if (uses) return refuse("a step of ortserve's chain would overwrite a value that is in use");
  }
  return NULL;
}

static void *read_chain(const void *info, chain *all) {
  int64_t steps = 0;
  void *status = KernelInfoGetAttribute_int64(info, "steps", &steps);
  if (status || (status = KernelInfo_GetInputCount(info, &all->input_count))) return status;
  if ((status = KernelInfo_GetOutputCount(info, &all->output_count))) return status;
  if (steps < 1 || steps > most_steps) return refuse("ortserve's chain has no steps, or too many");
  all->steps = calloc(all->step_count = steps, sizeof(step)), all->values = calloc(value_count(all), sizeof(value));
  if (!all->steps || !all->values) return CreateStatus(status_failed, "out of memory");
  for (size_t i = 0; !status && i < all->step_count; i++) status = read_step(info, all, i, &all->steps[i]);
  for (size_t i = 0; !status && i < all->input_count; i++) {
    int is_constant = 0;
    void *source = NULL;
    status = KernelInfoGetConstantInput_tensor(info, i, &is_constant, &source);
    if (!status && (all->values[i].constant = is_constant)) status = read_value(source, &all->values[i]);
  }
  return status;
}

void *create_chain(const void *info, operators *session, void **kernel) {
  chain *all = calloc(1, sizeof *all);
  if (!all) return CreateStatus(status_failed, "out of memory");
  all->session = session;
  void *status = read_chain(info, all);
  if (status) destroy_chain(all);
  *kernel = status ? NULL : all;
  return status;
}

void destroy_chain(void *kernel) {
  chain *all = kernel;
  if (all) free(all->steps), free(all->values), free(all);
}

static void *in_buffer(call *c, operators *session, size_t index, size_t bytes) {
  if (session->buffers[index].bytes < bytes) {
    free(session->buffers[index].memory);
    // Untouched pages cost nothing, and the room spares a growing batch from allocating at every step.
    const size_t room = parts(bytes + bytes / 2, 4096) * 4096;
    session->buffers[index].memory = aligned_alloc(64, room);
    session->buffers[index].bytes = session->buffers[index].memory ? room : 0;
    if (!session->buffers[index].memory) c->status = CreateStatus(status_failed, "out of memory");
  }
  return bytes ? session->buffers[index].memory : NULL;
}

static void *step_output(call *c, size_t index, const int64_t *shape, size_t rank) {
  const chain_run *run = (chain_run *)c;
  const chain *all = run->chain;
  const int32_t number = index < most_outputs ? run->step->outputs[index] : -1;
  if (number < 0) return NULL;
  const char letter = run->step->operation->outputs[index];
  tensor t = {.shape = shape, .rank = rank, .elements = 1, .type = element_type(letter)};
  bool is_sound = rank <= most_rank;
  for (size_t axis = 0; axis < rank; axis++) is_sound &= !__builtin_mul_overflow(t.elements, shape[axis], &t.elements);
  if (!is_sound || t.elements > SIZE_MAX / 16) {
    c->status = refuse("a value of ortserve's chain is too large");
  } else if (number >= all->input_count + all->output_count) {
    t.data = in_buffer(c, all->session, number - all->input_count - all->output_count, t.elements * (letter == 'b' ? 1 : 4));
  } else {
    void *target = NULL;
    if (!(c->status = KernelContext_GetOutput(c->context, number - all->input_count, shape, rank, &target))) c->status = read_tensor(target, &t);
    if (!c->status && t.type != element_type(letter)) c->status = refuse("an output of ortserve's chain has the wrong type");
  }
  if (c->status) return NULL;
  set_value(&all->values[number], t);
  return (void *)t.data;
}

static const char *run_step(chain_run *run) {
  call *c = &run->call;
  step *s = run->step;
  c->with = s->with, c->cost = &s->cost;
  for (size_t i = 0; i < most_inputs; i++) {
    c->inputs[i] = s->inputs[i] < 0 ? (tensor){0} : run->chain->values[s->inputs[i]].tensor;
    REQUIRE(c->inputs[i].rank ? c->inputs[i].type == element_type(s->operation->inputs[i]) : i > 0 && s->inputs[i] < 0);
  }
  return s->operation->run(c);
}

static bool goes_on(const chain_run *run) { return !run->call.status && run->step < run->chain->steps + run->chain->step_count; }

static void advance(chain_run *run) {
  const char *unmet = run_step(run);
  if (run->step++, unmet && !run->call.status) run->call.status = refuse(unmet);
}

static void finish(call *c) {
  while (goes_on((chain_run *)c)) advance((chain_run *)c);
}

void *compute_chain(void *kernel, void *context) {
  chain *all = kernel;
  chain_run run = {{.pool = &all->session->pool, .observed = &all->session->observed, .context = context, .allocate = step_output}, all, all->steps};
  call *c = &run.call;
  c->adapted = all->session->adapted;
  pthread_mutex_lock(&all->session->chain_lock);
  for (size_t i = 0; !c->status && i < value_count(all); i++) {
    if (all->values[i].constant) continue;
    void *source = NULL;
    if (i < all->input_count) c->status = KernelContext_GetInput(context, i, &source);
    if (!c->status) c->status = read_value(source, &all->values[i]);
  }
  // A small model never needs its threads, and would only wait for them.
  while (goes_on(&run) && !c->used_pool) advance(&run);
  if (goes_on(&run)) with_team(c, finish);
  for (size_t i = 0; !c->status && i < all->output_count; i++) {
    if (!all->values[all->input_count + i].tensor.rank) c->status = refuse("no step of ortserve's chain writes one of its outputs");
  }
  pthread_mutex_unlock(&all->session->chain_lock);
  return c->status;
}
