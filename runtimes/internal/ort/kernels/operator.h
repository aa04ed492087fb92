// What an operator sees of ONNX Runtime.
#ifndef ORTSERVE_OPERATOR_H
#define ORTSERVE_OPERATOR_H

#include <pthread.h>
#include <stdbool.h>

#include "loops.h"

// tensor is an input. One that is omitted has no data, rank or elements, and no other has rank 0.
typedef struct {
  const void *data;
  const int64_t *shape;
  size_t rank, elements;
  int type;
} tensor;

// attributes are those of every operator. One that is not set is 0.
typedef struct {
  int64_t bits, outputs, heads, window, causal, gated, format, rounds, offset, narrowed;
  int64_t picks, normalizes, activation, height, width, stride, padding;
  float scale, epsilon;
} attributes;

enum { most_inputs = 11 };

// pool_use is how a session's loops fare on its threads. Go shares it, so every access is atomic.
typedef struct {
  // Loops lasted took_ns, and would have lasted alone_ns on one undisturbed thread.
  int64_t took_ns, alone_ns;
  // While avoided is set, short loops stay on the calling thread.
  int32_t avoided;
  // threads counts the calling one, and never changes.
  int32_t threads;
} pool_use;

// loop_cost is how long a node's loop of so much work last took one thread. Runs share it.
typedef struct {
  _Alignas(8) float alone_ns;
  uint32_t work;
} loop_cost;

// observations are the sums that Observe adds to. Most sessions have none.
typedef struct {
  float *sums;
  size_t count;
} observations;

// call is one run of one node.
typedef struct call {
  attributes with;
  tensor inputs[most_inputs];
  pool_use *pool;
  loop_cost *cost;
  const observations *observed;
  const row_groups *adapted;
  void *context, *status;
  void *(*allocate)(struct call *, size_t index, const int64_t *shape, size_t rank);
  // team is null unless the session's threads are gathered already.
  struct team *team;
  // used_pool says that a loop was worth the threads.
  bool used_pool;
} call;

typedef struct {
  const char *name;
  // inputs and outputs have a letter for each: f is float32, i int32 and b uint8.
  const char *inputs, *outputs;
  // run returns null, or the condition that its inputs do not meet.
  const char *(*run)(call *);
} operation;

extern const operation product_operation, quantized_product_operation, quantize_operation, panel_rows_operation,
    paged_attention_operation, write_cache_operation, sequence_attention_operation, norm_operation;
extern const operation mean_operation, low_rank_operation;
extern const operation route_operation, dispatch_operation, combine_operation;
extern const operation convolution_operation, delta_rule_operation;
extern const operation windows_operation, window_maxima_operation, filter_channels_operation, winograd_operation;
extern const operation observe_operation, likeliest_operation, rescore_operation;

#define REQUIRE(condition) \
  if (!(condition)) return "ortserve's operator needs " #condition

// CHECK passes on the condition that another function's inputs do not meet.
#define CHECK(call) \
  for (const char *unmet = (call); unmet;) return unmet

// output is null if it cannot be allocated, and then the call has failed.
static inline void *output(call *c, size_t index, const int64_t *shape, size_t rank) {
  return c->status ? NULL : c->allocate(c, index, shape, rank);
}

// share runs so many tasks, on the session's threads if their work, which is
// about the count of multiplications, is worth waking them.
void share(call *, void (*task)(void *job, size_t index), void *job, size_t tasks, size_t work);
// share_equal is share for tasks of one size, from which it learns what the threads gain.
void share_equal(call *, void (*task)(void *job, size_t index), void *job, size_t tasks, size_t work);
void run_on_pool(call *, void (*task)(void *job, size_t index), void *job, size_t tasks);

// with_team keeps the session's threads at hand while lead runs, which makes each of its loops far cheaper.
void with_team(call *, void (*lead)(call *));
void run_on_team(struct team *, void (*task)(void *job, size_t index), void *job, size_t tasks);

int64_t now_ns(void);

// check_panels gives null for a dense layer's float weights, or else the condition that they do not meet.
const char *check_panels(const tensor *weights, int64_t format);

// cached_rows is how many rows of a float product one task takes.
size_t cached_rows(size_t rows, size_t inputs);

// read_sliding takes the first input and the attributes. It gives null, or else the condition that they do not meet.
const char *read_sliding(const call *, sliding *);

// finishing is what a product does to its sums, before any gate. It adds the updates, which are
// LowRank's or a residual and which most runs lack, and then applies the activation.
typedef struct {
  const float *updates;
  size_t pitch;
  int activation;
} finishing;

// read_finishing takes the fourth input. It gives null, or else the condition that it does not meet.
const char *read_finishing(const call *, size_t rows, size_t panels, finishing *);

// apply_finishing takes one panel's sums, of the rows from row on.
static inline void apply_finishing(finishing f, size_t panel, size_t row, size_t rows, float *sums, size_t pitch) {
  if (!f.updates && !f.activation) return;
  loops.finish_sums(f.activation, sums, pitch, rows, f.updates ? f.updates + row * f.pitch + panel * panel_width : NULL, f.pitch);
}

// quad is a vector that every processor has.
typedef float quad __attribute__((vector_size(16), aligned(4), may_alias));

static inline size_t parts(size_t count, size_t size) { return (count + size - 1) / size; }

enum { most_buffers = 32 };

// operators are one session's, and must outlive it.
typedef struct {
  pool_use pool;
  observations observed;
  // adapted has the adapters of the run's rows, and then of those that need logits.
  row_groups adapted[2];
  void *domain, *ops;
  // The session's chains take turns, and keep what passes between their steps in these buffers.
  pthread_mutex_t chain_lock;
  struct {
    void *memory;
    size_t bytes;
  } buffers[most_buffers];
} operators;

// add_operators fills zeroed operators in, for the session that these options open. It returns an OrtStatus.
void *add_operators(void **api, void *session_options, operators *);
void free_operators(operators *);

#endif
