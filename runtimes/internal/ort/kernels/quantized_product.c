// Dense layers whose weights are integers.
#include <string.h>

#include "operator.h"
#include "quantized.h"

integer_set integer_loops;

typedef struct {
  // whole describes all the rows and the first panel.
  quantized_panel whole;
  size_t panels, panel_bytes, row_bytes, rows_per_task;
  // A gated panel gives half as many outputs.
  size_t panel_outputs;
  void (*multiply)(const quantized_panel *);
} product;

// A thread's tasks follow each other, so it reads the weights front to back.
static void multiply_panel(void *job, size_t task) {
  static const float no_bias[panel_width];
  const product *all = job;
  const size_t panel = task % all->panels, row = task / all->panels * all->rows_per_task;
  const size_t outputs = all->whole.y_pitch, column = panel * all->panel_outputs;
  quantized_panel p = all->whole;
  p.rows = p.all_rows - row < all->rows_per_task ? p.all_rows - row : all->rows_per_task;
  p.x = (const char *)p.x + row * all->row_bytes;
  p.weights = (const char *)p.weights + panel * all->panel_bytes;
  p.bias = p.bias ? p.bias + panel * panel_width : no_bias;
  float *y = p.y += row * outputs + column;
  const bool gated = all->panel_outputs < panel_width, overhangs = column + all->panel_outputs > outputs;
  _Alignas(64) float aside[most_panel_rows][panel_width];
  if (gated || overhangs) p.y = aside[0], p.y_pitch = panel_width;
  all->multiply(&p);
  if (gated) loops.gate(aside, p.rows, overhangs ? aside[0] : y, overhangs ? panel_width : outputs);
  for (size_t r = 0; overhangs && r < p.rows; r++) memcpy(y + r * outputs, aside[r], (outputs - column) * sizeof(float));
}

// run_product takes x, the weights, and perhaps a bias that fills the last panel.
static const char *run_product(call *c, product *job) {
  const tensor *weights = &c->inputs[1], *bias = &c->inputs[2];
  const size_t rows = job->whole.all_rows, outputs = c->with.outputs;
  job->panels = weights->shape[0], job->panel_outputs = c->with.gated ? panel_width / 2 : panel_width;
  REQUIRE(c->with.outputs > 0 && job->panels == parts(outputs, job->panel_outputs));
  REQUIRE(!bias->data || bias->elements == job->panels * panel_width);
  float *y = output(c, 0, (int64_t[]){rows, outputs}, 2);
  if (!y || !rows) return NULL;
  job->whole.x = c->inputs[0].data, job->whole.weights = weights->data, job->whole.bias = bias->data;
  job->whole.y = y, job->whole.y_pitch = outputs;
  // Every panel reads a task's rows again, so they should fit in a core's cache.
  enum { cached_bytes = 384 << 10, fewest_rows = 48 };
  const size_t fitting = cached_bytes / (job->whole.inputs);
  const size_t groups = parts(rows, fitting < fewest_rows ? fewest_rows : fitting > most_panel_rows ? most_panel_rows : fitting);
  job->rows_per_task = parts(rows, groups);
  share_equal(c, multiply_panel, job, parts(rows, job->rows_per_task) * job->panels, rows * outputs * job->whole.inputs);
  return NULL;
}

// x is as Quantize gives it, and the weights are [panels, blocks, panel_block_bytes].
static const char *quantized_product(call *c) {
  const tensor *x = &c->inputs[0], *weights = &c->inputs[1];
  const int bits = c->with.bits;
  REQUIRE((bits == 4 || bits == 8) && x->rank == 3 && weights->rank == 3 && x->shape[0] > 0);
  REQUIRE(weights->shape[1] == x->shape[0] && weights->shape[2] == panel_block_bytes(bits) && x->shape[2] == row_block_bytes(bits));
  const size_t blocks = x->shape[0];
  return run_product(c, &(product){
      .whole = {.all_rows = x->shape[1], .inputs = blocks * block_size(bits), .blocks = blocks, .bits = bits},
      .multiply = integer_loops.multiply, .panel_bytes = blocks * panel_block_bytes(bits), .row_bytes = row_block_bytes(bits),
  });
}

enum { rows_per_quantizing = 8 };

typedef struct {
  const float *x;
  char *blocks;
  size_t rows, inputs;
  int bits;
} quantizing;

static void quantize_rows(void *job, size_t task) {
  const quantizing *q = job;
  const size_t bytes = row_block_bytes(q->bits), first = task * rows_per_quantizing;
  for (size_t row = first; row < first + rows_per_quantizing && row < q->rows; row++) {
    integer_loops.quantize(q->x + row * q->inputs, q->inputs, q->bits, q->blocks + row * bytes, q->rows * bytes);
  }
}

// quantize turns [rows, inputs] into [blocks, rows, row_block_bytes], for weights of so many bits.
static const char *quantize(call *c) {
  const tensor *x = &c->inputs[0];
  const int bits = c->with.bits;
  REQUIRE((bits == 4 || bits == 8) && x->rank == 2 && x->shape[1] > 0);
  quantizing job = {.x = x->data, .rows = x->shape[0], .inputs = x->shape[1], .bits = bits};
  job.blocks = output(c, 0, (int64_t[]){parts(job.inputs, block_size(bits)), job.rows, row_block_bytes(bits)}, 3);
  if (job.blocks) share(c, quantize_rows, &job, parts(job.rows, rows_per_quantizing), 4 * x->elements);
  return NULL;
}

const operation quantized_product_operation = {"QuantizedProduct", "bbf", "f", quantized_product};
const operation quantize_operation = {"Quantize", "f", "b", quantize};
