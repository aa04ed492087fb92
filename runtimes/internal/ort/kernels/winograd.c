// A convolution of 3 by 3 in Winograd's tiles. No tile crosses from one image to the next.
#include "operator.h"

typedef struct {
  tiled in, out;
  // whole describes all the tiles, and the first point's first panel.
  panel_product whole;
  size_t panels, rows_per_task, tasks_per_point;
} winograd;

static void enter(void *job, size_t tile) { loops.enter_tile(&((const winograd *)job)->in, tile); }

static void leave(void *job, size_t tile) { loops.leave_tile(&((const winograd *)job)->out, tile); }

static void multiply_point(void *job, size_t task) {
  static const float no_bias[panel_width];
  const winograd *w = job;
  const size_t point = task / w->tasks_per_point, panel = task % w->panels, row = task % w->tasks_per_point / w->panels * w->rows_per_task;
  panel_product p = w->whole;
  p.rows = p.rows - row < w->rows_per_task ? p.rows - row : w->rows_per_task, p.bias = no_bias;
  p.x += point * w->in.point_pitch + row * p.inputs, p.y += point * w->out.point_pitch + row * p.y_pitch + panel * panel_width;
  p.weights += (point * w->panels + panel) * p.inputs * strip_line_bytes;
  loops.multiply(&p);
}

// with_points puts the points in an output. A line of cache between two of them keeps a tile's from sharing a set.
static tiled with_points(call *c, size_t index, tiled t, size_t tiles) {
  t.point_pitch = tiles * t.channels + strip_width;
  t.points = output(c, index, (int64_t[]){tile_points, t.point_pitch}, 2);
  return t;
}

// convolve_tiles takes x, the float32 panels of one point after another, a bias and perhaps a residual.
// Its second and third outputs are only its room to work in.
static const char *convolve_tiles(call *c) {
  const tensor *weights = &c->inputs[1], *bias = &c->inputs[2], *residual = &c->inputs[3];
  sliding s;
  CHECK(read_sliding(c, &s));
  CHECK(check_panels(weights, format_fp32));
  const size_t panels = weights->shape[1] / tile_points, outputs = panels * panel_width, pixels = c->inputs[0].shape[0];
  REQUIRE(s.size == 3 && s.stride == 1 && s.padding == 1 && s.channels % panel_width == 0);
  REQUIRE(weights->shape[1] % tile_points == 0 && weights->shape[2] == s.channels && bias->elements == outputs);
  REQUIRE(!residual->rank || residual->elements == pixels * outputs);
  tiled in = {(float *)s.x, .height = s.height, .width = s.width, .channels = s.channels, .down = parts(s.height, tile_side), .across = parts(s.width, tile_side)};
  tiled out = in;
  out.pixels = output(c, 0, (int64_t[]){pixels, outputs}, 2), out.channels = outputs;
  out.bias = bias->data, out.residual = residual->data, out.activation = c->with.activation;
  const size_t tiles = s.images * in.down * in.across;
  winograd job = {with_points(c, 1, in, tiles), with_points(c, 2, out, tiles), .panels = panels, .rows_per_task = cached_rows(tiles, s.channels)};
  if (c->status) return NULL;
  REQUIRE(job.in.points && job.out.points);
  job.tasks_per_point = parts(tiles, job.rows_per_task) * panels;
  job.whole = (panel_product){
      .x = job.in.points, .y = job.out.points, .rows = tiles, .panels = 1, .inputs = s.channels, .y_pitch = outputs,
      .weights = weights->data, .strip_gap = weights->shape[1] * s.channels * strip_line_bytes, .format = format_fp32,
  };
  const size_t points = tile_points * tiles;
  share(c, enter, &job, tiles, 8 * points * s.channels);
  share_equal(c, multiply_point, &job, tile_points * job.tasks_per_point, points * s.channels * outputs);
  share(c, leave, &job, tiles, 8 * points * outputs);
  return NULL;
}

const operation winograd_operation = {"Winograd", "fiff", "fff", convolve_tiles};
