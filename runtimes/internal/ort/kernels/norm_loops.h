// Layer and RMS normalization.

LOOP void normalize(const norm *n, size_t row) {
  const size_t width = n->width, whole = width / LANES * LANES;
  const float *x = n->x + row * width, *gain = n->gain, *bias = n->bias;
  float *y = n->y + row * width;
  if (n->branch) {
    const float *branch = n->branch + row * width;
    float *sum = n->sum + row * width;
    for (size_t i = 0; i < whole; i += LANES) AT(sum + i) = AT(x + i) + AT(branch + i);
    for (size_t i = whole; i < width; i++) sum[i] = x[i] + branch[i];
    x = sum;
  }
  float mean = 0;
  if (bias) {
    floats sums = {0};
    for (size_t i = 0; i < whole; i += LANES) sums += AT(x + i);
    for (size_t i = whole; i < width; i++) mean += x[i];
    mean = (mean + total(sums)) / width;
  }
  floats squares = {0};
  float rest = 0;
  for (size_t i = 0; i < whole; i += LANES) squares += (AT(x + i) - mean) * (AT(x + i) - mean);
  for (size_t i = whole; i < width; i++) rest += (x[i] - mean) * (x[i] - mean);
  const float scale = 1 / sqrtf((rest + total(squares)) / width + n->epsilon);
  for (size_t i = 0; i < whole; i += LANES) AT(y + i) = (AT(x + i) - mean) * scale * AT(gain + i) + (bias ? AT(bias + i) : all(0));
  for (size_t i = whole; i < width; i++) y[i] = (x[i] - mean) * scale * gain[i] + (bias ? bias[i] : 0);
}
