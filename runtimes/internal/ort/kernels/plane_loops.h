// Filters, pooling and Winograd's transforms, with a channel in each lane.

// fold_window takes so many vectors of channels. Without weights, it finds their largest.
INLINE void fold_window(const sliding *s, const float *x, size_t tap, overlap down, overlap across, size_t channel, float *y, const int vectors) {
  floats held[4];
  UNROLLED for (int v = 0; v < vectors; v++) held[v] = AT((s->weights ? s->bias : x) + channel + v * LANES);
  for (size_t i = 0; i < down.count; i++) {
    const float *pixel = x + i * s->width * s->channels + channel;
    if (s->weights) {
      const float *weights = s->weights + (tap + i * s->size) * s->channels + channel;
      for (size_t j = across.count; j > 0; j--, pixel += s->channels, weights += s->channels) {
        UNROLLED for (int v = 0; v < vectors; v++) held[v] = add_product(held[v], AT(pixel + v * LANES), AT(weights + v * LANES));
      }
    } else {
      for (size_t j = across.count; j > 0; j--, pixel += s->channels) {
        UNROLLED for (int v = 0; v < vectors; v++) held[v] = choose(held[v] != held[v], held[v], larger(held[v], AT(pixel + v * LANES)));
      }
    }
  }
  UNROLLED for (int v = 0; v < vectors; v++) AT(y + channel + v * LANES) = held[v];
}

INLINE float fold_channel(const sliding *s, const float *x, size_t tap, overlap down, overlap across, size_t channel) {
  float held = (s->weights ? s->bias : x)[channel];
  for (size_t i = 0; i < down.count; i++) {
    for (size_t j = 0; j < across.count; j++) {
      const float value = x[(i * s->width + j) * s->channels + channel];
      if (s->weights) held += value * s->weights[(tap + i * s->size + j) * s->channels + channel];
      else if (value > held || isnan(value)) held = value;
    }
  }
  return held;
}

LOOP void fold_windows(const sliding *whole, size_t line) {
  const sliding copy = *whole, *s = &copy;
  const overlap down = overlap_of(s, line % s->down, s->height);
  for (size_t place = 0; place < s->across; place++) {
    const overlap across = overlap_of(s, place, s->width);
    const float *x = s->x + ((line / s->down * s->height + down.at) * s->width + across.at) * s->channels;
    float *y = s->y + (line * s->across + place) * s->channels;
    size_t tap = down.first * s->size + across.first, channel = 0;
    for (; channel + 4 * LANES <= s->channels; channel += 4 * LANES) fold_window(s, x, tap, down, across, channel, y, 4);
    for (; channel + LANES <= s->channels; channel += LANES) fold_window(s, x, tap, down, across, channel, y, 1);
    for (; channel < s->channels; channel++) y[channel] = fold_channel(s, x, tap, down, across, channel);
  }
}

// The transforms take a polynomial's values at 0, 1, -1, 2, -2 and infinity, as graph/winograd.go does for the weights.

INLINE void to_points(const floats d[tile_reach], float *points, size_t pitch) {
  const floats even = d[4] - 4 * d[2], odd = d[3] - 4 * d[1], far_even = d[4] - d[2], far_odd = 2 * (d[3] - d[1]);
  AT(points) = 4 * (d[0] - d[2]) + far_even;
  AT(points + pitch) = even + odd, AT(points + 2 * pitch) = even - odd;
  AT(points + 3 * pitch) = far_even + far_odd, AT(points + 4 * pitch) = far_even - far_odd;
  AT(points + 5 * pitch) = 4 * (d[1] - d[3]) + (d[5] - d[3]);
}

INLINE void from_points(const float *points, size_t pitch, floats y[tile_side]) {
  const floats a = AT(points + pitch), b = AT(points + 2 * pitch), c = AT(points + 3 * pitch), d = AT(points + 4 * pitch);
  y[0] = AT(points) + (a + b) + (c + d), y[1] = (a - b) + 2 * (c - d);
  y[2] = (a + b) + 4 * (c + d), y[3] = (a - b) + 8 * (c - d) + AT(points + 5 * pitch);
}

LOOP void enter_tile(const tiled *whole, size_t tile) {
  const tiled t = *whole;
  // The padding's places wrap around, and so compare as large.
  const size_t top = tile / t.across % t.down * tile_side - 1, left = tile % t.across * tile_side - 1;
  const float *image = t.pixels + tile / t.across / t.down * t.height * t.width * t.channels;
  for (size_t channel = 0; channel < t.channels; channel += LANES) {
    floats half[tile_reach][tile_reach];
    for (size_t i = 0; i < tile_reach; i++) {
      floats line[tile_reach];
      UNROLLED for (size_t j = 0; j < tile_reach; j++) {
        line[j] = all(0);
        if (top + i < t.height && left + j < t.width) line[j] = AT(image + ((top + i) * t.width + left + j) * t.channels + channel);
      }
      to_points(line, (float *)&half[0][i], tile_reach * LANES);
    }
    for (size_t j = 0; j < tile_reach; j++) to_points(half[j], t.points + j * t.point_pitch + tile * t.channels + channel, tile_reach * t.point_pitch);
  }
}

LOOP void leave_tile(const tiled *whole, size_t tile) {
  const tiled t = *whole;
  const size_t top = tile / t.across % t.down * tile_side, left = tile % t.across * tile_side;
  const size_t corner = ((tile / t.across / t.down * t.height + top) * t.width + left) * t.channels;
  for (size_t channel = 0; channel < t.channels; channel += LANES) {
    floats half[tile_reach][tile_side];
    for (size_t j = 0; j < tile_reach; j++) from_points(t.points + j * t.point_pitch + tile * t.channels + channel, tile_reach * t.point_pitch, half[j]);
    for (size_t i = 0; i < least(tile_side, t.height - top); i++) {
      floats line[tile_side];
      from_points((float *)&half[0][i], tile_side * LANES, line);
      UNROLLED for (size_t j = 0; j < tile_side; j++) {
        if (left + j >= t.width) break;
        const size_t at = corner + (i * t.width + j) * t.channels + channel;
        floats sum = line[j] + AT(t.bias + channel);
        if (t.residual) sum += AT(t.residual + at);
        AT(t.pixels + at) = activated(t.activation, sum);
      }
    }
  }
}
