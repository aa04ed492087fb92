// What the operators of convolutional networks hand to their loops.
//
// Images are [images * height * width, channels], with a row for each pixel, so that
// a convolution is a product over gathered windows and a norm needs no other form.
#ifndef ORTSERVE_PLANES_H
#define ORTSERVE_PLANES_H

#include <stddef.h>

// sliding is a square window that moves over x. Each of its places gives a row of y.
typedef struct {
  const float *x;
  float *y;
  size_t images, height, width, channels;
  size_t size, stride, padding;
  // down and across count the places in one image.
  size_t down, across;
  // A filter of each channel has weights as [size * size, channels], and a bias.
  const float *weights, *bias;
} sliding;

// overlap is the part of a window's side that lies in the image: so many taps from first on, which is at that pixel.
typedef struct {
  size_t first, count, at;
} overlap;

static inline overlap overlap_of(const sliding *s, size_t place, size_t extent) {
  const size_t start = place * s->stride, first = start < s->padding ? s->padding - start : 0, at = start + first - s->padding;
  return (overlap){first, s->size - first < extent - at ? s->size - first : extent - at, at};
}

// Winograd's F(4x4, 3x3) makes a tile of 16 outputs from 36 products, where windows take 144.
enum { tile_side = 4, tile_reach = 6, tile_points = tile_reach * tile_reach };

// tiled is images, and their tiles' points as [tile_points, tiles, channels]. Channels fill whole panels.
typedef struct {
  float *pixels, *points;
  size_t height, width, channels, down, across, point_pitch;
  // These finish the outputs. The residual may be null.
  const float *bias, *residual;
  int activation;
} tiled;

#endif
