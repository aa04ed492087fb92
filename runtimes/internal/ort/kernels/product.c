// Dense layers, whose weights were laid out in panels when the graph was built.
#include <string.h>

#include "experts.h"

typedef struct {
  // whole describes all the rows and panels.
  panel_product whole;
  // A task takes some rows of the panels first, first + turns, and so on.
  size_t turns, rows_per_task, panel_bytes;
  int gate;
  // A gated panel gives half as many outputs.
  size_t panel_outputs;
  finishing finishing;
  // With batches, whole has the first expert's panels, and the others' follow.
  expert_batches batches;
} product;

static const float no_bias[most_panels_at_once * panel_width];

// finish_panel writes the outputs of sums that were set aside.
static void finish_panel(const product *all, size_t panel, size_t row, size_t rows, float (*sums)[panel_width]) {
  const size_t outputs = all->whole.y_pitch, column = panel * all->panel_outputs;
  const size_t count = outputs - column < all->panel_outputs ? outputs - column : all->panel_outputs;
  float *y = all->whole.y + row * outputs + column;
  if (all->panel_outputs < panel_width) {
    const bool overhangs = count < all->panel_outputs;
    loops.gate(all->gate, sums, rows, overhangs ? sums[0] : y, overhangs ? panel_width : outputs);
    if (!overhangs) return;
  }
  for (size_t r = 0; r < rows; r++) memcpy(y + r * outputs, sums[r], count * sizeof(float));
}

// A thread's tasks follow each other, so it reads each stream of weights front to back.
static void multiply_rows(void *job, size_t task) {
  const product *all = job;
  const size_t panel = task % all->turns, row = task / all->turns * all->rows_per_task;
  panel_product p = all->whole;
  p.rows = p.rows - row < all->rows_per_task ? p.rows - row : all->rows_per_task, p.panels = 1;
  p.x += row * p.inputs, p.weights += panel * all->panel_bytes;
  p.bias = p.bias ? p.bias + panel * panel_width : no_bias;
  _Alignas(64) float aside[most_panel_rows][panel_width];
  const bool direct = all->panel_outputs == panel_width && (panel + 1) * panel_width <= p.y_pitch;
  if (direct) p.y += row * p.y_pitch + panel * panel_width;
  else p.y = aside[0], p.y_pitch = panel_width;
  loops.multiply(&p);
  apply_finishing(all->finishing, panel, row, p.rows, p.y, p.y_pitch);
  if (!direct) finish_panel(all, panel, row, p.rows, aside);
}

static void multiply_row(void *job, size_t first) {
  const product *all = job;
  panel_product p = all->whole;
  _Alignas(64) float aside[most_panels_at_once][panel_width];
  p.panels = parts(p.panels - first, all->turns);
  p.weights += first * all->panel_bytes, p.panel_gap = all->turns * all->panel_bytes;
  for (size_t i = 0; p.bias && i < p.panels; i++) memcpy(aside[i], p.bias + (first + i * all->turns) * panel_width, sizeof *aside);
  p.y = aside[0], p.bias = p.bias ? p.y : no_bias;
  loops.multiply(&p);
  for (size_t i = 0; i < p.panels; i++) apply_finishing(all->finishing, first + i * all->turns, 0, 1, aside[i], 0);
  for (size_t i = 0; i < p.panels; i++) finish_panel(all, first + i * all->turns, 0, 1, aside + i);
}

// multiply_batch takes one turn of a product that has only the batch's rows and its expert's panels.
static void multiply_batch(void *job, size_t task) {
  product one = *(const product *)job;
  const expert_batch batch = one.batches.each[task / one.turns];
  const size_t turns = one.turns, turn = task % turns, panels = one.whole.panels;
  one.whole.x += batch.first * one.whole.inputs, one.whole.y += batch.first * one.whole.y_pitch;
  one.whole.weights += batch.expert * panels * one.panel_bytes, one.whole.rows = batch.rows;
  if (batch.rows == 1) {
    multiply_row(&one, turn);
    return;
  }
  one.turns = panels, one.rows_per_task = batch.rows;
  for (size_t panel = turn * panels / turns; panel < (turn + 1) * panels / turns; panel++) multiply_rows(&one, panel);
}

// panels_at_once is the most streams for one row that leave the threads even shares.
static size_t panels_at_once(size_t panels, size_t threads) {
  size_t best = 1, least_time = SIZE_MAX;
  for (size_t count = 1; count <= most_panels_at_once; count++) {
    // A panel read alone takes about a fifth longer.
    const size_t time = parts(parts(panels, count), threads) * (count == 1 ? 6 : 5 * count);
    if (time < least_time) best = count, least_time = time;
  }
  return best;
}

// The rows are few enough to stay in a core's cache, since every panel reads them again.
size_t cached_rows(size_t rows, size_t inputs) {
  enum { cached_bytes = 384 << 10, fewest_rows = 48 };
  const size_t fitting = cached_bytes / (inputs * sizeof(float));
  return parts(rows, parts(rows, fitting < fewest_rows ? fewest_rows : fitting > most_panel_rows ? most_panel_rows : fitting));
}

const char *check_panels(const tensor *weights, int64_t format) {
  REQUIRE(format == format_fp32 || format == format_fp16 || format == format_bf16);
  REQUIRE(weights->rank == 4 && weights->shape[0] == 2 && weights->shape[3] == strip_width && weights->elements > 0);
  return NULL;
}

const char *read_finishing(const call *c, size_t rows, size_t panels, finishing *f) {
  const tensor *updates = &c->inputs[3];
  REQUIRE(!updates->elements || (updates->rank == 2 && updates->shape[0] == rows && updates->shape[1] == panels * panel_width));
  *f = (finishing){updates->elements ? updates->data : NULL, panels * panel_width, c->with.activation};
  return NULL;
}

// float_product takes x as [rows, inputs], the weights, and perhaps a bias that fills the last panel, and updates.
// Given batches instead of those two, it takes the weights to be several experts', each in whole panels.
static const char *float_product(call *c) {
  const tensor *x = &c->inputs[0], *weights = &c->inputs[1], *bias = &c->inputs[2], *batches = &c->inputs[4];
  CHECK(check_panels(weights, c->with.format));
  const size_t all_panels = weights->shape[1], lines = weights->shape[2], inputs = lines * inputs_per_line(c->with.format);
  const size_t outputs = c->with.outputs, panel_outputs = c->with.gated ? strip_width : panel_width;
  REQUIRE(x->rank == 2 && x->shape[1] == inputs);
  const size_t panels = batches->rank ? parts(outputs, panel_outputs) : all_panels;
  REQUIRE(c->with.outputs > 0 && panels == parts(outputs, panel_outputs));
  REQUIRE(!bias->data || bias->elements == panels * panel_width);
  const size_t rows = x->shape[0], work = rows * outputs * inputs;
  float *y = output(c, 0, (int64_t[]){rows, outputs}, 2);
  if (!y || !rows) return NULL;
  const bool rounds = c->with.rounds && c->with.format == format_bf16 && loops.bf16_products;
  product job = {
      .whole = {.x = x->data, .bias = bias->data, .y = y, .rows = rows, .panels = panels, .inputs = inputs, .y_pitch = outputs,
                .weights = weights->data, .strip_gap = all_panels * lines * strip_line_bytes, .format = rounds ? format_bf16_products : c->with.format},
      .turns = panels, .panel_bytes = lines * strip_line_bytes, .gate = c->with.gated, .panel_outputs = panel_outputs,
  };
  CHECK(read_finishing(c, rows, panels, &job.finishing));
  if (batches->rank) {
    CHECK(read_batches(batches, rows, all_panels / panels, &job.batches));
    job.turns = parts(panels, panels_at_once(job.batches.count * panels, c->pool->threads));
    share_batches(c, multiply_batch, &job, job.batches, job.turns, work);
  } else if (rows == 1) {
    job.turns = parts(panels, panels_at_once(panels, c->pool->threads));
    share_equal(c, multiply_row, &job, job.turns, work);
  } else {
    job.rows_per_task = cached_rows(rows, inputs);
    share_equal(c, multiply_rows, &job, parts(rows, job.rows_per_task) * panels, work);
  }
  return NULL;
}

const operation product_operation = {"Product", "fiffi", "f", float_product};
