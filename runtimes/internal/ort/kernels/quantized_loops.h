// Products in integers. The file that includes this defines:
//   TILE_ROWS, the most rows whose sums fit in registers;
//   WHOLE_PANEL_ROWS, the most for which both halves of a panel fit;
//   dot, which adds four products of bytes to each lane;
//   WIDE_SUMS, as 1 if a lane is then one sum, and 0 if it is two of 16 bits;
//   and the other primitives that are used here.
// Integer sums are exact, and every path adds up blocks in one order, so a row's result never depends on the path.

typedef uint32_t words __attribute__((vector_size(4 * LANES)));

// These are the bits of 0x1.8p23f. Floats near it are 1 apart, so adding an integer to either does the same.
enum { float_bias = 0x4b400000 };

#if WIDE_SUMS
// Wide sums start with float_bias, so they need no converting.
INLINE floats times_fractions(ints sums, ints fractions) {
  const floats factors = __builtin_convertvector(fractions, floats);
  return add_product(factors * -0x1.8p23f, (floats)sums, factors);
}
#endif

#include "quantizing_loops.h"

enum { panel_vectors = panel_width / LANES, half_vectors = half_panel / LANES, group_bytes = 4 * half_panel };

typedef struct {
  const uint8_t *codes;
  size_t pitch;
} planes;

// piece is some blocks of a panel, or of half of one. Tiles pass over it in turn.
typedef struct {
  planes weights;
  // While the tiles pass, ahead moves through the next piece, by step at each block.
  planes ahead;
  size_t step, blocks, y_pitch;
  const uint8_t *level_table;
  const int8_t *fractions, *next_fractions;
  // Only the last piece has scales and a bias. The others leave their sums in y, to be resumed.
  const float *scales, *bias;
  int resumed, halves, stored_bits;
} piece;

INLINE ints unpacked(ints codes, ints table, const int group) { return look_up(table, (codes >> 4 * group) & 0x0f0f0f0f); }

// dot_block multiplies one block of so many rows by so many vectors of outputs.
INLINE void dot_block(ints dots[][panel_vectors], const input_block *x, planes weights, planes ahead, ints table,
                      const int rows, const int vectors, const int bits) {
  UNROLLED for (int r = 0; r < rows; r++) {
    UNROLLED for (int v = 0; v < vectors; v++) dots[r][v] = x[r].start + (ints){0};
  }
  UNROLLED for (int group = 0; group < block_size / 4; group++) {
    ints levels[panel_vectors];
    UNROLLED for (int v = 0; v < vectors; v++) {
      const size_t plane = v / half_vectors * planes_per_half;
      const size_t within = (bits == 8 ? group % 2 * group_bytes : 0) + v % half_vectors * sizeof(ints);
      if (v % half_vectors == 0 && (bits == 8 || group % 2 == 0)) __builtin_prefetch(ahead.codes + plane * ahead.pitch + within);
      const ints codes = *(const ints *)(weights.codes + plane * weights.pitch + within);
      levels[v] = bits == 8 ? codes : unpacked(codes, table, group % 2);
    }
    UNROLLED for (int r = 0; r < rows; r++) {
      int32_t inputs;
      memcpy(&inputs, x[r].levels + 4 * group, sizeof inputs);
      UNROLLED for (int v = 0; v < vectors; v++) dots[r][v] = dot(dots[r][v], levels[v], inputs + (ints){0});
    }
    if (group % 2) {
      weights.codes += weights.pitch, ahead.codes += ahead.pitch;
      // This keeps GCC from holding a pointer to every plane, most of them on the stack.
      __asm__("" : "+r"(weights.codes), "+r"(ahead.codes));
    }
  }
}

// multiply_tile takes a piece so many vectors wide.
INLINE void multiply_tile(piece *p, const input_block *x, float *y, const int rows, const int width, const int bits) {
  const int vectors = rows <= WHOLE_PANEL_ROWS ? width : half_vectors;
  const size_t step = p->step, y_pitch = p->y_pitch;
  const ints table = *(const ints *)p->level_table;
  planes weights = p->weights, ahead = p->ahead;
  _Alignas(64) floats sums[TILE_ROWS][panel_vectors];
  UNROLLED for (int r = 0; r < rows; r++) {
    UNROLLED for (int v = 0; v < width; v += half_vectors) __builtin_prefetch(y + r * y_pitch + v * LANES, 1);
    UNROLLED for (int v = 0; v < width; v++) sums[r][v] = p->resumed ? AT(y + r * y_pitch + v * LANES) : all(0);
  }
  for (size_t at = 0, end = p->blocks * panel_width; at < end; at += panel_width, x += rows) {
    __builtin_prefetch(p->next_fractions + at);
    for (int first = 0; first < width; first += vectors) {
      const size_t plane = first / half_vectors * planes_per_half;
      ints dots[TILE_ROWS][panel_vectors];
      // This keeps the compiler from holding one half's inputs for the other, which takes too many registers.
      __asm__ volatile("" : "+r"(x));
      dot_block(dots, x, (planes){weights.codes + plane * weights.pitch, weights.pitch},
                (planes){ahead.codes + plane * ahead.pitch, ahead.pitch}, table, rows, vectors, bits);
      UNROLLED for (int r = 0; r < rows; r++) {
        UNROLLED for (int v = 0; v < vectors; v++) {
          const floats part = times_fractions(dots[r][v], fractions_at(p->fractions + at + (first + v) * LANES));
          sums[r][first + v] = add_product(sums[r][first + v], part, all(x[r].scale));
        }
      }
    }
    weights.codes += plane_block_bytes(bits), ahead.codes += step;
  }
  p->ahead = ahead;
  const float *scales = p->scales, *bias = p->bias;
  UNROLLED for (int r = 0; r < rows; r++) {
    UNROLLED for (int v = 0; v < width; v++) {
      AT(y + r * y_pitch + v * LANES) = scales ? add_product(AT(bias + v * LANES), sums[r][v], AT(scales + v * LANES)) : sums[r][v];
    }
  }
}

// Several tiles share a piece that stays in the nearest cache, and it is no wider than registers hold.
enum { shared_halves = WHOLE_PANEL_ROWS < TILE_ROWS ? 1 : 2, shared_blocks = 48 / shared_halves };
enum { unpacked_pitch = shared_blocks * 2 * group_bytes };

// Each count of rows has a function of its own, so that the compiler gives it every register.
#define TILE(rows)                                                                                 \
  LOOP void tile_of_##rows(piece *p, const input_block *x, float *y) {                             \
    if (rows > TILE_ROWS) return;                                                                  \
    if (p->stored_bits == 4) multiply_tile(p, x, y, rows, panel_vectors, 4);                       \
    else if (shared_halves == 2 || p->halves == 2) multiply_tile(p, x, y, rows, panel_vectors, 8); \
    else multiply_tile(p, x, y, rows, half_vectors, 8);                                            \
  }
TILE(1) TILE(2) TILE(3) TILE(4) TILE(5) TILE(6)
static void (*const tile_of[most_tile_rows + 1])(piece *, const input_block *, float *) = {
    NULL, tile_of_1, tile_of_2, tile_of_3, tile_of_4, tile_of_5, tile_of_6};

// unpack gives a piece of 4-bit codes 8 bits, once for all its tiles.
LOOP void unpack(piece *p, uint8_t *room) {
  const ints table = *(const ints *)p->level_table;
  for (int plane = 0; plane < shared_halves * planes_per_half; plane++) {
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
  // A lone tile reads nothing twice, so it takes all the planes at once and need only hide the memory's latency.
  enum { latency_bytes = 256 };
  const int alone = q->tiles == 1, halves = alone ? 2 : shared_halves;
  const size_t block_bytes = plane_block_bytes(q->bits), size = alone ? q->blocks : least(shared_blocks, q->blocks);
  const size_t lead = alone ? latency_bytes / block_bytes : size;
  _Alignas(64) uint8_t room[shared_halves * planes_per_half * unpacked_pitch];
  for (size_t half = 0, column = 0; half < 2; half += halves, column += half_panel) {
    for (size_t done = 0; done < q->blocks; done += size) {
      const uint8_t *codes = q->codes + half * planes_per_half * q->plane_pitch + done * block_bytes;
      piece p = {
          .weights = {codes, q->plane_pitch}, .ahead = {codes + lead * block_bytes, q->plane_pitch},
          .step = (block_bytes + q->tiles - 1) / q->tiles, .blocks = least(size, q->blocks - done), .y_pitch = q->y_pitch,
          .level_table = q->level_table,
          .fractions = q->scales->fractions[done] + column, .next_fractions = q->scales->fractions[done + lead],
          .scales = done + size < q->blocks ? NULL : q->scales->outputs + column, .bias = q->bias + column,
          .resumed = done > 0, .halves = halves, .stored_bits = q->bits,
      };
      __builtin_prefetch(q->scales->outputs + column), __builtin_prefetch(q->bias + column);
      if (q->bits == 4 && !alone) unpack(&p, room);
      for (size_t tile = 0, row = 0, rows; tile < q->tiles; tile++, row += rows) {
        rows = q->tiling.rows + (tile < q->tiling.longer);
        tile_of[rows](&p, q->x + row * q->blocks + done * rows, q->y + row * q->y_pitch + column);
      }
    }
  }
}
