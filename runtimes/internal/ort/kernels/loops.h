// The arithmetic of each operator, on one thread's share of the work. It is
// written once, in the *_loops.h files, and compiled for each instruction set.
#ifndef ORTSERVE_LOOPS_H
#define ORTSERVE_LOOPS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "attention.h"
#include "low_rank.h"
#include "planes.h"
#include "product.h"
#include "recurrent.h"

enum {
  // A dense layer's weights are stored in panels of so many outputs.
  panel_width = 32,
  // most_panel_rows is how many rows one share of a product takes.
  most_panel_rows = 256,
};

// These are the activations of a product, or of its gate.
enum { gate_none, gate_silu, gate_tanh_gelu, gate_gelu, gate_quick_gelu, gate_relu };

// norm is y = normalize(x + branch) * gain + bias. Without a bias it is an RMS norm.
typedef struct {
  const float *x, *branch, *gain, *bias;
  float *y, *sum;
  size_t width;
  float epsilon;
} norm;

typedef struct {
  void (*multiply)(const panel_product *);
  // gate writes an activation of the first half of each row of a panel, times the second half.
  void (*gate)(int kind, float (*panel)[panel_width], size_t rows, float *y, size_t pitch);
  // finish_sums adds to each row of a panel's sums, unless added is null, and then applies an activation.
  void (*finish_sums)(int kind, float *sums, size_t pitch, size_t rows, const float *added, size_t added_pitch);
  // attend takes at most most_queries.
  void (*attend)(const attention *);
  // join_spans gives a query's result from its summaries, which are pitch apart. It overwrites the first.
  void (*join_spans)(float *summaries, size_t pitch, size_t spans, size_t head_size, float *result);
  // store_tokens writes the new tokens among the positions from first up to end.
  void (*store_tokens)(const memory *, const new_tokens *, size_t first, size_t end);
  void (*normalize)(const norm *, size_t row);
  // add_update takes a pointer to each row of a group, and to its sums.
  void (*add_update)(const update *, const float *const *x, float *const *y, size_t rows);
  void (*convolve)(const convolution *);
  void (*apply_delta_rule)(const delta_rule *);
  // fold_windows filters or pools one line of places.
  void (*fold_windows)(const sliding *, size_t line);
  // enter_tile turns pixels into points, and leave_tile points into pixels.
  void (*enter_tile)(const tiled *, size_t tile), (*leave_tile)(const tiled *, size_t tile);
  // vnni lets attention use that extension, which changes no result.
  bool vnni;
  // bf16_products says that multiply takes format_bf16_products on this processor.
  bool bf16_products;
} instruction_set;

extern const instruction_set portable_loops, avx2_loops, avx512_loops;
// loops is the set in use.
extern instruction_set loops;

#endif
