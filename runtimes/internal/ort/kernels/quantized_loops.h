// Products in integers. The file that includes this defines:
//   TILE_ROWS, the most rows whose sums fit in registers;
//   WHOLE_PANEL_ROWS, the most for which both halves of a panel fit;
//   PACKED_ROWS, the most that leave room to unpack 4-bit codes on the way;
//   dot, which adds four products of bytes to each lane;
//   WIDE_SUMS, as 1 if a lane is then one sum, and 0 if it is two of 16 bits;
//   and the other primitives that are used here.
// Integer sums are exact, and every path adds up blocks in one order, so a row's result never depends on the path.

typedef uint32_t words __attribute__((vector_size(4 * LANES)));

// These are the bits of 0x1.8p23f. Adding a small integer to either gives the other's sum.
enum { float_bias = 0x4b400000 };

#if WIDE_SUMS
// Wide sums start with float_bias, so they need no converting.
INLINE floats times_fractions(ints sums, ints fractions) {
  const floats factors = __builtin_convertvector(fractions, floats);
  return add_product(factors * -0x1.8p23f, (floats)sums, factors);
}
#endif

#include "quantizing_loops.h"

enum { half_vectors = half_panel / LANES, group_bytes = 4 * half_panel };

// planes are codes, from the first half that is wanted.
typedef struct {
  const uint8_t *codes;
  size_t pitch;
} planes;

// piece is some blocks of one or both halves of a panel. Tiles pass over it in turn.
typedef struct {
  planes weights;
  // While the tiles pass, ahead moves through the next piece, by step at each block.
  planes ahead;
  size_t step, blocks, y_pitch;
  const uint8_t *level_table;
  const int8_t *fractions, *next_fractions;
  // Only the last piece has scales and a bias. The others leave their sums in y, to be resumed.
  const float *scales, *bias;
  int resumed, stored_bits;
} piece;

INLINE ints unpacked(ints codes, ints table, const int group) { return look_up(table, (codes >> 4 * group) & 0x0f0f0f0f); }

INLINE void multiply_tile(piece *p, const input_block *x, float *y, const int rows, const int halves, const int bits) {
  const int vectors = halves * half_vectors;
  const size_t pitch = p->weights.pitch, ahead_pitch = p->ahead.pitch, step = p->step;
  const uint8_t *codes = p->weights.codes, *ahead = p->ahead.codes;
  const ints table = *(const ints *)p->level_table;
  floats sums[TILE_ROWS][2 * half_vectors];
  UNROLLED for (int r = 0; r < rows; r++) {
    UNROLLED for (int half = 0; half < halves; half++) __builtin_prefetch(y + r * p->y_pitch + half * half_panel, 1);
    UNROLLED for (int v = 0; v < vectors; v++) sums[r][v] = p->resumed ? AT(y + r * p->y_pitch + v * LANES) : all(0);
  }
  for (size_t at = 0, end = p->blocks * panel_width; at < end; at += panel_width, x += rows, codes += plane_block_bytes(bits), ahead += step) {
    __builtin_prefetch(p->next_fractions + at);
    ints dots[TILE_ROWS][2 * half_vectors];
    UNROLLED for (int r = 0; r < rows; r++) {
      UNROLLED for (int v = 0; v < vectors; v++) dots[r][v] = x[r].start + (ints){0};
    }
    const uint8_t *plane = codes, *next = ahead;
    UNROLLED for (int input = 0; input < block_size; input += 8, plane += pitch, next += ahead_pitch) {
      UNROLLED for (int group = 0; group < 2; group++) {
        ints weights[2 * half_vectors];
        UNROLLED for (int v = 0; v < vectors; v++) {
          const size_t later_planes = v / half_vectors * planes_per_half, within = v % half_vectors * sizeof(ints);
          if (!within && (bits == 8 || !group)) __builtin_prefetch(next + later_planes * ahead_pitch + group * group_bytes);
          const uint8_t *stored = plane + later_planes * pitch + within;
          weights[v] = bits == 8 ? *(const ints *)(stored + group * group_bytes) : unpacked(*(const ints *)stored, table, group);
        }
        UNROLLED for (int r = 0; r < rows; r++) {
          int32_t levels;
          memcpy(&levels, x[r].levels + input + 4 * group, sizeof levels);
          UNROLLED for (int v = 0; v < vectors; v++) dots[r][v] = dot(dots[r][v], weights[v], levels + (ints){0});
        }
      }
    }
    UNROLLED for (int r = 0; r < rows; r++) {
      UNROLLED for (int v = 0; v < vectors; v++) {
        sums[r][v] = add_product(sums[r][v], times_fractions(dots[r][v], fractions_at(p->fractions + at + v * LANES)), all(x[r].scale));
      }
    }
  }
  p->ahead.codes = ahead;
  const float *scales = p->scales, *bias = p->bias;
  const size_t y_pitch = p->y_pitch;
  UNROLLED for (int r = 0; r < rows; r++) {
    UNROLLED for (int v = 0; v < vectors; v++) {
      AT(y + r * y_pitch + v * LANES) = scales ? add_product(AT(bias + v * LANES), sums[r][v], AT(scales + v * LANES)) : sums[r][v];
    }
  }
}

// Each shape is a function of its own, so that the compiler gives it every register.
#define TILE(rows)                                                                                         \
  LOOP __attribute__((noinline)) void tile_of_##rows(piece *p, const input_block *x, float *y, int halves) { \
    if (rows <= WHOLE_PANEL_ROWS && halves == 2) {                                                         \
      if (rows <= PACKED_ROWS && p->stored_bits == 4) multiply_tile(p, x, y, rows, 2, 4);                  \
      else multiply_tile(p, x, y, rows, 2, 8);                                                             \
    } else if (rows <= TILE_ROWS && WHOLE_PANEL_ROWS < TILE_ROWS) {                                        \
      if (rows <= PACKED_ROWS && p->stored_bits == 4) multiply_tile(p, x, y, rows, 1, 4);                  \
      else multiply_tile(p, x, y, rows, 1, 8);                                                             \
    }                                                                                                      \
  }
TILE(1) TILE(2) TILE(3) TILE(4) TILE(5) TILE(6)
static void (*const tile_of[most_tile_rows + 1])(piece *, const input_block *, float *, int halves) = {
    NULL, tile_of_1, tile_of_2, tile_of_3, tile_of_4, tile_of_5, tile_of_6};

// A piece stays in the nearest cache.
enum { piece_blocks = 24, unpacked_pitch = piece_blocks * 2 * group_bytes };

// unpack gives a piece of 4-bit codes 8 bits, once for all its tiles.
LOOP void unpack(piece *p, int halves, uint8_t *room) {
  const ints table = *(const ints *)p->level_table;
  for (int plane = 0; plane < halves * planes_per_half; plane++) {
    const ints *from = (const ints *)(p->weights.codes + plane * p->weights.pitch);
    ints *to = (ints *)(room + plane * unpacked_pitch);
    for (size_t left = p->blocks; left > 0; left--, from += half_vectors, to += 2 * half_vectors) {
      UNROLLED for (int v = 0; v < half_vectors; v++) {
        const ints codes = from[v];
        to[v] = unpacked(codes, table, 0), to[half_vectors + v] = unpacked(codes, table, 1);
      }
    }
  }
  p->weights = (planes){room, unpacked_pitch}, p->stored_bits = 8;
}

// multiply fetches the next piece while it works on one, which is the next panel's at the end.
LOOP void multiply(const quantized_panel *q) {
  const size_t longest = first_row_of(q->tiling, 1), block_bytes = plane_block_bytes(q->bits);
  const int halves = longest <= WHOLE_PANEL_ROWS ? 2 : 1, unpacks = q->bits == 4 && (q->tiles > 1 || longest > PACKED_ROWS);
  // One pass reads nothing twice, and need only hide the memory's latency.
  const int once = q->tiles == 1 && !unpacks;
  const size_t size = once ? q->blocks : piece_blocks, lead = once ? 256 / block_bytes : least(size, q->blocks);
  const size_t step = once ? block_bytes : (block_bytes + q->tiles - 1) / q->tiles;
  _Alignas(64) uint8_t room[(WHOLE_PANEL_ROWS < TILE_ROWS ? 1 : 2) * planes_per_half * unpacked_pitch];
  for (size_t half = 0, column = 0; half < 2; half += halves, column += half_panel) {
    __builtin_prefetch(q->scales->outputs + column + lead * panel_width / sizeof(float));
    for (size_t done = 0; done < q->blocks; done += size) {
      const uint8_t *codes = q->codes + half * planes_per_half * q->plane_pitch + done * block_bytes;
      piece p = {
          .weights = {codes, q->plane_pitch}, .ahead = {codes + lead * block_bytes, q->plane_pitch}, .step = step,
          .blocks = least(size, q->blocks - done), .y_pitch = q->y_pitch, .level_table = q->level_table,
          .fractions = q->scales->fractions[done] + column, .next_fractions = q->scales->fractions[done + lead],
          .scales = done + size < q->blocks ? NULL : q->scales->outputs + column, .bias = q->bias + column,
          .resumed = done > 0, .stored_bits = q->bits,
      };
      if (unpacks) unpack(&p, halves, room);
      for (size_t tile = 0, row = 0, rows; tile < q->tiles; tile++, row += rows) {
        rows = q->tiling.rows + (tile < q->tiling.longer);
        tile_of[rows](&p, q->x + row * q->blocks + done * rows, q->y + row * q->y_pitch + column, halves);
      }
    }
  }
}
