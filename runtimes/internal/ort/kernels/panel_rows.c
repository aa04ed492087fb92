// Looks embeddings up in a dense layer's weights, so that a tied table is stored once.
#include <math.h>
#include <string.h>

#include "operator.h"

static float from_bf16(uint16_t bits) {
  float value;
  memcpy(&value, &(uint32_t){(uint32_t)bits << 16}, sizeof value);
  return value;
}

static float from_fp16(uint16_t bits) {
  const int exponent = bits >> 10 & 31, fraction = bits & 1023;
  const float magnitude = exponent == 31 ? (fraction ? NAN : INFINITY) : (exponent ? (1024. + fraction) * (1 << (exponent - 1)) : fraction) * 0x1p-24;
  return bits >> 15 ? -magnitude : magnitude;
}

// read_output gathers the weights of one of a strip's outputs.
static void read_output(const char *strip, size_t lines, size_t output, int format, float *y) {
  for (; lines > 0; lines--, strip += strip_line_bytes) {
    const uint16_t *halves = (const uint16_t *)strip;
    if (format == format_fp32) *y++ = ((const float *)strip)[output];
    for (int i = 0; format == format_bf16 && i < 2; i++) *y++ = from_bf16(halves[2 * output + i]);
    for (int i = 0; format == format_fp16 && i < 2; i++) *y++ = from_fp16(halves[i * strip_width + output]);
  }
}

static const char *panel_rows(call *c) {
  const tensor *weights = &c->inputs[0], *indices = &c->inputs[1];
  CHECK(check_panels(weights, c->with.format));
  const size_t panels = weights->shape[1], lines = weights->shape[2], width = lines * inputs_per_line(c->with.format);
  REQUIRE(c->with.outputs > 0 && c->with.outputs <= panels * panel_width);
  float *y = output(c, 0, (int64_t[]){indices->elements, width}, 2);
  for (size_t row = 0; y && row < indices->elements; row++) {
    const int32_t token = ((const int32_t *)indices->data)[row];
    REQUIRE(token >= 0 && token < c->with.outputs);
    const size_t strip = token / strip_width % 2 * panels + token / panel_width;
    read_output((const char *)weights->data + strip * lines * strip_line_bytes, lines, token % strip_width, c->with.format, y + row * width);
  }
  return NULL;
}

const operation panel_rows_operation = {"PanelRows", "ii", "f", panel_rows};
