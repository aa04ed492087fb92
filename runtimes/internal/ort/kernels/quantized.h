// The layouts of integer products, and their loops.
//
// Weights and inputs alike are levels, in blocks of 32 inputs that share a scale.
// Processors multiply four inputs in a lane, and AVX2 adds only the first two and
// the last two. Those sums would have to be widened at once, at thrice the cost,
// but for two bounds that let a whole block be summed in 16 bits:
//   - The 16 levels of a block that meet in one sum have a length of at most 180 for weights
//     and 182 for inputs, so by Cauchy and Schwarz their product is at most 32760.
//   - Two inputs' levels that are added sum to at most 128 either way, so their
//     products with unsigned bytes do not saturate.
#ifndef ORTSERVE_QUANTIZED_H
#define ORTSERVE_QUANTIZED_H

#include "loops.h"

enum {
  block_size = 32,
  // A weight's level is stored plus level_offset, as an unsigned byte.
  level_offset = 128,
  // Codes lie in several planes, since memory serves several streams faster than one.
  planes_per_half = 4,
  half_panel = panel_width / 2,
};

// A layer is one tensor of bytes, with three parts:
//   - With 4 bits, the stored level of each code, four times over. With 8 bits, a code is its stored level.
//   - A plane of codes for each half of a panel's outputs and each 8 of a block's inputs. A plane is
//     [panels, blocks, 2 groups, 16 outputs, 4 inputs]. With 4 bits, the second group is the first's high bits.
//   - A panel_scales for each panel.
enum { level_table_bytes = 64 };

// A weight is its level, times its block's fraction, times its output's scale.
typedef struct {
  float outputs[panel_width];
  // These are in units of 2^-7. The loops read them in units of 2^-15.
  int8_t fractions[][panel_width];
} panel_scales;

// plane_block_bytes is what one plane has of one block of one panel.
static inline size_t plane_block_bytes(int bits) { return half_panel * bits; }

// input_block is one row's block. Rows are multiplied in tiles, each of which is [blocks, its rows].
typedef struct {
  // scale includes the unit in which fractions are read.
  float scale;
  // Sums start here, which undoes level_offset.
  int32_t start;
  int8_t levels[block_size];
} input_block;

// tiling splits rows evenly, since a tile of few wastes the processor. The first tiles have a row more.
typedef struct {
  size_t rows, longer;
} tiling;

enum { most_tile_rows = 6 };

static inline size_t first_row_of(tiling t, size_t tile) { return tile * t.rows + (tile < t.longer ? tile : t.longer); }

// quantized_panel is y = x * weights + bias, for one panel and some tiles.
typedef struct {
  const input_block *x;
  tiling tiling;
  // codes are the panel's in the first plane.
  const uint8_t *level_table, *codes;
  const panel_scales *scales;
  const float *bias;
  float *y;
  size_t tiles, blocks, plane_pitch, y_pitch;
  int bits;
} quantized_panel;

typedef struct {
  size_t tile_rows;
  // quantize fills in one tile. It multiplies each block by its factors, and then
  // by Sylvester's Hadamard matrix, which spreads a loud input over the block.
  void (*quantize)(const float *x, size_t rows, size_t inputs, const float *factors, input_block *tile);
  void (*multiply)(const quantized_panel *);
} integer_set;

extern const integer_set portable_integers, avx2_integers, avx_vnni_integers, avx512_vnni_integers;
// integer_loops is the set in use.
extern integer_set integer_loops;

#endif
