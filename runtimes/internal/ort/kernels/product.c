// Dense layers, whose weights were laid out in panels when the graph was built.
#include <string.h>

#include "operator.h"

typedef struct {
  // whole describes all the rows and the first panel.
  panel_product whole;
  size_t panels, panel_bytes, row_bytes, rows_per_task;
  // A gated panel gives half as many outputs.
  size_t panel_outputs;
  void (*multiply)(const panel_product *);
} product;

// A thread's tasks follow each other, so it reads the weights front to back.
static void multiply_panel(void *job, size_t task) {
  static const float no_bias[panel_width];
  const product *all = job;
  const size_t panel = task % all->panels, row = task / all->panels * all->rows_per_task;
  const size_t outputs = all->whole.y_pitch, column = panel * all->panel_outputs;
  panel_product p = all->whole;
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
  const size_t fitting = cached_bytes / (job->whole.inputs * sizeof(float));
  const size_t groups = parts(rows, fitting < fewest_rows ? fewest_rows : fitting > most_panel_rows ? most_panel_rows : fitting);
  job->rows_per_task = parts(rows, groups);
  share_equal(c, multiply_panel, job, parts(rows, job->rows_per_task) * job->panels, rows * outputs * job->whole.inputs);
  return NULL;
}

// x is [rows, inputs], and the weights are [panels, inputs, panel_width].
static const char *float_product(call *c) {
  const tensor *x = &c->inputs[0], *weights = &c->inputs[1];
  REQUIRE(x->rank == 2 && weights->rank == 3 && x->shape[1] > 0);
  REQUIRE(weights->shape[1] == x->shape[1] && weights->shape[2] == panel_width);
  const size_t inputs = x->shape[1];
  return run_product(c, &(product){
      .whole = {.all_rows = x->shape[0], .inputs = inputs}, .multiply = loops.multiply,
      .panel_bytes = inputs * panel_width * sizeof(float), .row_bytes = inputs * sizeof(float),
  });
}

// panel_rows looks embeddings up in a layer's weights, so that a tied table is stored once.
static const char *panel_rows(call *c) {
  const tensor *weights = &c->inputs[0], *indices = &c->inputs[1];
  REQUIRE(weights->rank == 3 && weights->shape[2] == panel_width && c->with.outputs <= weights->shape[0] * panel_width);
  const size_t width = weights->shape[1];
  float *y = output(c, 0, (int64_t[]){indices->elements, width}, 2);
  for (size_t row = 0; y && row < indices->elements; row++) {
    const int32_t token = ((const int32_t *)indices->data)[row];
    REQUIRE(token >= 0 && token < c->with.outputs);
    const float *column = (const float *)weights->data + token / panel_width * width * panel_width + token % panel_width;
    for (size_t i = 0; i < width; i++) y[row * width + i] = column[i * panel_width];
  }
  return NULL;
}

const operation product_operation = {"Product", "fff", "f", float_product};
const operation panel_rows_operation = {"PanelRows", "fi", "f", panel_rows};
