// The operators that move a window over images, which lie as planes.h says.
#include <string.h>

#include "operator.h"

const char *read_sliding(const call *c, sliding *s) {
  enum { longest_side = 1 << 16 };
  const tensor *x = &c->inputs[0];
  const attributes *a = &c->with;
  REQUIRE(a->height > 0 && a->height < longest_side && a->width > 0 && a->width < longest_side && a->stride > 0 && a->stride < longest_side);
  REQUIRE(a->padding >= 0 && a->padding < a->window && a->window < longest_side);
  REQUIRE(a->window <= a->height + 2 * a->padding && a->window <= a->width + 2 * a->padding);
  REQUIRE(x->rank == 2 && x->elements > 0 && x->shape[0] % (a->height * a->width) == 0);
  *s = (sliding){
      .x = x->data, .images = x->shape[0] / (a->height * a->width), .height = a->height, .width = a->width, .channels = x->shape[1],
      .size = a->window, .stride = a->stride, .padding = a->padding,
      .down = (a->height + 2 * a->padding - a->window) / a->stride + 1, .across = (a->width + 2 * a->padding - a->window) / a->stride + 1,
  };
  return NULL;
}

// slide gives each place a row of so many values, and each task a line of places.
static const char *slide(call *c, sliding *s, size_t values, void (*line)(void *, size_t)) {
  const size_t lines = s->images * s->down;
  s->y = output(c, 0, (int64_t[]){lines * s->across, values}, 2);
  if (s->y) share(c, line, s, lines, 4 * lines * s->across * s->size * s->size * s->channels);
  return NULL;
}

static void gather_line(void *job, size_t line) {
  const sliding *s = job;
  const overlap down = overlap_of(s, line % s->down, s->height);
  const size_t side = s->size * s->channels;
  for (size_t place = 0; place < s->across; place++) {
    const overlap across = overlap_of(s, place, s->width);
    const float *x = s->x + ((line / s->down * s->height + down.at) * s->width + across.at) * s->channels;
    float *y = s->y + (line * s->across + place) * s->size * side;
    if (down.count < s->size || across.count < s->size) memset(y, 0, s->size * side * sizeof(float));
    for (size_t i = 0; i < down.count; i++) {
      memcpy(y + (down.first + i) * side + across.first * s->channels, x + i * s->width * s->channels, across.count * s->channels * sizeof(float));
    }
  }
}

// windows gives each window's pixels side by side, with zeros for the padding.
static const char *windows(call *c) {
  sliding s;
  CHECK(read_sliding(c, &s));
  return slide(c, &s, s.size * s.size * s.channels, gather_line);
}

static void fold_line(void *job, size_t line) { loops.fold_windows(job, line); }

static const char *window_maxima(call *c) {
  sliding s;
  CHECK(read_sliding(c, &s));
  return slide(c, &s, s.channels, fold_line);
}

// filter_channels is a depthwise convolution. It takes x, the weights and the bias.
static const char *filter_channels(call *c) {
  const tensor *weights = &c->inputs[1], *bias = &c->inputs[2];
  sliding s;
  CHECK(read_sliding(c, &s));
  REQUIRE(weights->elements == s.size * s.size * s.channels && bias->elements == s.channels);
  s.weights = weights->data, s.bias = bias->data;
  return slide(c, &s, s.channels, fold_line);
}

const operation windows_operation = {"Windows", "f", "f", windows};
const operation window_maxima_operation = {"WindowMaxima", "f", "f", window_maxima};
const operation filter_channels_operation = {"FilterChannels", "fff", "f", filter_channels};
