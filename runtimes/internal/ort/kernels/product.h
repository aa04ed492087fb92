// The float products' layout and loops.
#ifndef ORTSERVE_PRODUCT_H
#define ORTSERVE_PRODUCT_H

#include <stddef.h>

// A layer's weights are [2, panels, lines, strip_width] words of 32 bits. Each
// panel is two strips, stored far apart, since a core reads several streams
// faster than one. A strip's line holds one input in fp32 and two in 16 bits.
enum { strip_width = 16, strip_line_bytes = 4 * strip_width, most_panels_at_once = 3 };

// A format is ONNX's number for the type of the weights.
enum {
  format_fp32 = 1,
  // The first input's weights, and then the second's.
  format_fp16 = 10,
  // A word is one output's two weights, with the first input's in its low half.
  format_bf16 = 16,
  // This is format_bf16, for the processor's own products, which round the activations too.
  format_bf16_products = -16,
};

static inline size_t inputs_per_line(int format) { return format == format_fp32 ? 1 : 2; }

// panel_product is y = x * weights + bias, for several rows and one panel, or one row and several panels.
typedef struct {
  // x is [rows, inputs]. The panels lie side by side in bias and y.
  const float *x, *bias;
  float *y;
  size_t rows, panels, inputs, y_pitch;
  // The gaps are bytes, from a panel's first strip to its second and to the next panel.
  const char *weights;
  size_t strip_gap, panel_gap;
  int format;
} panel_product;

#endif
