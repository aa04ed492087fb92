// The arithmetic of each operator, on one thread's share of the work. It is
// written once, in the *_loops.h files, and compiled for each instruction set.
#ifndef ORTSERVE_LOOPS_H
#define ORTSERVE_LOOPS_H

#include <stddef.h>
#include <stdint.h>

enum {
  // A dense layer's weights are stored in panels of so many outputs.
  panel_width = 32,
  // most_panel_rows is how many rows one share of a product takes.
  most_panel_rows = 256,
  most_head_size = 1024,
};

// panel_product is y = x * weights + bias, for one panel.
typedef struct {
  // x is [rows, inputs] floats.
  const void *x, *weights;
  const float *bias;
  float *y;
  size_t rows, all_rows, inputs, y_pitch;
} panel_product;

// query is one head of one token. It sees the keys from first up to end.
typedef struct {
  const float *vector;
  // cos and sin rotate it, and bias is added to its scores. Each may be null.
  const float *cos, *sin, *bias;
  size_t first, end;
  float *result;
} query;

// memory is one head's keys and values.
typedef struct {
  const float *keys, *values;
  size_t pitch, head_size;
  float scale;
} memory;

// norm is y = normalize(x + branch) * gain + bias. Without a bias it is an RMS norm.
typedef struct {
  const float *x, *branch, *gain, *bias;
  float *y, *sum;
  size_t width;
  float epsilon;
} norm;

typedef struct {
  // queries_at_once is the most that attend takes.
  size_t queries_at_once;
  void (*multiply)(const panel_product *);
  // gate writes SiLU of the first half of each row of a panel, times the second half.
  void (*gate)(float (*panel)[panel_width], size_t rows, float *y, size_t pitch);
  void (*attend)(const query *, size_t count, const memory *);
  void (*rotate)(const float *x, const float *cos, const float *sin, size_t size, float *y);
  void (*normalize)(const norm *, size_t row);
} instruction_set;

extern const instruction_set portable_loops, avx2_loops, avx512_loops;
// loops is the set in use.
extern instruction_set loops;

#endif
