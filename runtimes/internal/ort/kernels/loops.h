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

// So many inputs share a scale.
static inline int block_size(int bits) { return bits == 8 ? 64 : 32; }

// A quantized block of one row is this header and then its int8 levels.
typedef struct {
  float scale;
  // correction undoes the offset that makes the weights unsigned.
  int32_t correction;
} block_header;

static inline size_t row_block_bytes(int bits) { return sizeof(block_header) + block_size(bits); }

// A block of one panel is a scale for each output and then the weights, in
// groups of four inputs. With 4 bits, a byte's high half is from the next group.
static inline size_t panel_block_bytes(int bits) { return panel_width * (sizeof(float) + block_size(bits) * bits / 8); }

// panel_product is y = x * weights + bias, for one panel.
typedef struct {
  // x is [rows, inputs] floats, or when bits is set [blocks, all_rows] blocks.
  const void *x, *weights;
  const float *bias;
  float *y;
  size_t rows, all_rows, inputs, blocks, y_pitch;
  int bits;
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
  void (*multiply_quantized)(const panel_product *);
  // gate writes SiLU of the first half of each row of a panel, times the second half.
  void (*gate)(float (*panel)[panel_width], size_t rows, float *y, size_t pitch);
  // quantize writes the blocks of one row, pitch bytes apart.
  void (*quantize)(const float *x, size_t inputs, int bits, char *blocks, size_t pitch);
  void (*attend)(const query *, size_t count, const memory *);
  void (*rotate)(const float *x, const float *cos, const float *sin, size_t size, float *y);
  void (*normalize)(const norm *, size_t row);
} instruction_set;

extern const instruction_set avx2_loops, avx512_loops;
// loops is the set in use.
extern instruction_set loops;

#endif
