// Dense layers whose weights are integers, laid out as quantized.h says.
#include <string.h>

#include "experts.h"
#include "quantized.h"

integer_set integer_loops;

static size_t tiles_of(size_t rows) { return parts(rows, integer_loops.tile_rows); }

static tiling tiling_of(size_t rows) { return (tiling){rows / tiles_of(rows), rows % tiles_of(rows)}; }

typedef struct {
  const float *x, *factors;
  input_block *blocks;
  size_t inputs;
  tiling tiling;
  expert_batches batches;
  // factors_pitch is between two experts' factors.
  size_t factors_pitch;
} quantizing;

static void quantize_tile(void *job, size_t tile) {
  const quantizing *q = job;
  const size_t row = first_row_of(q->tiling, tile), rows = first_row_of(q->tiling, tile + 1) - row;
  integer_loops.quantize(q->x + row * q->inputs, rows, q->inputs, q->factors, q->blocks + row * parts(q->inputs, block_size));
}

static void quantize_batch(void *job, size_t index) {
  quantizing one = *(const quantizing *)job;
  const expert_batch batch = one.batches.each[index];
  one.x += batch.first * one.inputs, one.blocks += batch.first * parts(one.inputs, block_size);
  one.factors += batch.expert * one.factors_pitch, one.tiling = tiling_of(batch.rows);
  for (size_t tile = 0; tile < tiles_of(batch.rows); tile++) quantize_tile(&one, tile);
}

// quantize turns [rows, inputs] into tiles, which it declares as [rows, blocks, bytes].
// Its factors fill the last block. Given batches, it tiles each by itself, and the factors may have a row for each expert.
static const char *quantize(call *c) {
  const tensor *x = &c->inputs[0], *factors = &c->inputs[1], *batches = &c->inputs[2];
  REQUIRE(x->rank == 2 && x->shape[1] > 0);
  const size_t rows = x->shape[0], blocks = parts(x->shape[1], block_size);
  const size_t sets = factors->rank == 2 ? factors->shape[0] : 1;
  REQUIRE(sets > 0 && factors->elements / sets == blocks * block_size);
  input_block *y = output(c, 0, (int64_t[]){rows, blocks, sizeof *y}, 3);
  if (!y || !rows) return NULL;
  quantizing job = {.x = x->data, .factors = factors->data, .blocks = y, .inputs = x->shape[1], .tiling = tiling_of(rows)};
  if (batches->rank) {
    CHECK(read_batches(batches, rows, sets > 1 ? sets : INT32_MAX, &job.batches));
    job.factors_pitch = sets > 1 ? blocks * block_size : 0;
    share(c, quantize_batch, &job, job.batches.count, 16 * x->elements);
  } else {
    share(c, quantize_tile, &job, tiles_of(rows), 16 * x->elements);
  }
  return NULL;
}

// A task is one panel for a group of tiles.
enum { fewest_group_tiles = 10, most_group_tiles = 48 };

// groups_of gives each thread rows of its own where there are enough to repay reading the
// weights again. Then they stay in its cache from one operator to the next.
static size_t groups_of(size_t tiles, size_t threads) {
  const size_t needed = parts(tiles, most_group_tiles), worthwhile = tiles / fewest_group_tiles;
  const size_t wanted = worthwhile < threads ? worthwhile : threads;
  return wanted > needed ? wanted : needed;
}

typedef struct {
  // whole describes all the tiles and the first panel.
  quantized_panel whole;
  size_t panels, group_tiles;
  int gate;
  // A gated panel gives half as many outputs.
  size_t panel_outputs;
  finishing finishing;
  // With batches, whole has the first expert's layer, and the others follow at this pitch.
  expert_batches batches;
  size_t layer_pitch;
} product;

static size_t scales_bytes(size_t blocks) { return sizeof(panel_scales) + blocks * panel_width; }

// A thread's tasks follow each other, so it reads each plane front to back.
static void multiply_panel(void *job, size_t task) {
  static const float no_bias[panel_width];
  const product *all = job;
  quantized_panel p = all->whole;
  const size_t panel = task % all->panels, tile = task / all->panels * all->group_tiles, row = first_row_of(p.tiling, tile);
  const size_t outputs = p.y_pitch, column = panel * all->panel_outputs;
  p.tiles = p.tiles - tile < all->group_tiles ? p.tiles - tile : all->group_tiles;
  p.tiling.longer = p.tiling.longer > tile ? p.tiling.longer - tile : 0;
  p.x += row * p.blocks;
  p.codes += panel * p.blocks * plane_block_bytes(p.bits);
  p.scales = (const panel_scales *)((const char *)p.scales + panel * scales_bytes(p.blocks));
  p.bias = p.bias ? p.bias + panel * panel_width : no_bias;
  float *y = p.y += row * outputs + column;
  const size_t rows = first_row_of(p.tiling, p.tiles);
  const bool gated = all->panel_outputs < panel_width, overhangs = column + all->panel_outputs > outputs;
  _Alignas(64) float aside[most_group_tiles * most_tile_rows][panel_width];
  if (gated || overhangs) p.y = aside[0], p.y_pitch = panel_width;
  integer_loops.multiply(&p);
  apply_finishing(all->finishing, panel, row, rows, p.y, p.y_pitch);
  if (gated) loops.gate(all->gate, aside, rows, overhangs ? aside[0] : y, overhangs ? panel_width : outputs);
  for (size_t r = 0; overhangs && r < rows; r++) memcpy(y + r * outputs, aside[r], (outputs - column) * sizeof(float));
}

// multiply_batch takes one panel of a product that has only the batch's rows and its expert's layer.
static void multiply_batch(void *job, size_t task) {
  product one = *(const product *)job;
  quantized_panel *p = &one.whole;
  const expert_batch batch = one.batches.each[task / one.panels];
  const size_t layer = batch.expert * one.layer_pitch;
  p->x += batch.first * p->blocks, p->y += batch.first * p->y_pitch;
  p->tiling = tiling_of(batch.rows), p->tiles = one.group_tiles = tiles_of(batch.rows);
  p->level_table += layer, p->codes += layer, p->scales = (const panel_scales *)((const char *)p->scales + layer);
  multiply_panel(&one, task % one.panels);
}

// plane_pitch is an odd multiple of 512, so that planes fall in different sets of a cache.
static size_t plane_pitch(size_t bytes) { return (bytes + 511) / 1024 * 1024 + 512; }

// quantized_product takes what Quantize gives, a layer, and perhaps a bias that fills the last panel, and updates.
// Given batches instead of those two, it takes a layer for each expert, as [experts, bytes].
static const char *quantized_product(call *c) {
  enum { too_many = 1 << 28 };
  const tensor *x = &c->inputs[0], *layer = &c->inputs[1], *bias = &c->inputs[2], *batches = &c->inputs[4];
  const int64_t bits = c->with.bits, outputs = c->with.outputs;
  REQUIRE((bits == 4 || bits == 8) && outputs > 0 && outputs < too_many);
  REQUIRE(x->rank == 3 && x->shape[1] > 0 && x->shape[1] < too_many && x->shape[2] == sizeof(input_block));
  const size_t rows = x->shape[0], blocks = x->shape[1], panel_outputs = c->with.gated ? half_panel : panel_width;
  const size_t panels = parts(outputs, panel_outputs), pitch = plane_pitch(panels * blocks * plane_block_bytes(bits));
  const size_t scales_at = level_table_bytes + 2 * planes_per_half * pitch;
  const size_t layer_bytes = scales_at + panels * scales_bytes(blocks);
  REQUIRE(batches->rank ? layer->rank == 2 && layer->shape[1] >= layer_bytes : layer->elements == layer_bytes);
  REQUIRE(!bias->data || bias->elements == panels * panel_width);
  float *y = output(c, 0, (int64_t[]){rows, outputs}, 2);
  if (!y || !rows) return NULL;
  const uint8_t *bytes = layer->data;
  const size_t tiles = tiles_of(rows), group_tiles = parts(tiles, groups_of(tiles, c->pool->threads));
  product job = {
      .whole = {
          .x = x->data, .tiling = tiling_of(rows), .level_table = bytes, .codes = bytes + level_table_bytes,
          .scales = (const panel_scales *)(bytes + scales_at), .bias = bias->data, .y = y,
          .tiles = tiles, .blocks = blocks, .plane_pitch = pitch, .y_pitch = outputs, .bits = bits,
      },
      .panels = panels, .group_tiles = group_tiles, .gate = c->with.gated, .panel_outputs = panel_outputs,
  };
  CHECK(read_finishing(c, rows, panels, &job.finishing));
  const size_t work = rows * outputs * blocks * block_size;
  if (batches->rank) {
    CHECK(read_batches(batches, rows, layer->shape[0], &job.batches));
    job.layer_pitch = layer->shape[1];
    share_batches(c, multiply_batch, &job, job.batches, panels, work);
  } else {
    share_equal(c, multiply_panel, &job, parts(tiles, group_tiles) * panels, work);
  }
  return NULL;
}

const operation quantize_operation = {"Quantize", "ffi", "b", quantize};
const operation quantized_product_operation = {"QuantizedProduct", "bbffi", "f", quantized_product};
