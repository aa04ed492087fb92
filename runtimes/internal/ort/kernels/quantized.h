// The integer products' layouts and loops.
#ifndef ORTSERVE_QUANTIZED_H
#define ORTSERVE_QUANTIZED_H

#include "loops.h"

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

typedef struct {
  const void *x, *weights;
  const float *bias;
  float *y;
  size_t rows, all_rows, inputs, blocks, y_pitch;
  int bits;
} quantized_panel;

typedef struct {
  void (*multiply)(const quantized_panel *);
  // quantize writes the blocks of one row, pitch bytes apart.
  void (*quantize)(const float *x, size_t inputs, int bits, char *blocks, size_t pitch);
} integer_set;

extern const integer_set avx2_integers, avx512_integers;
// integer_loops is the set in use.
extern integer_set integer_loops;

#endif
