// Prints, as JSON, what every core together can do in a second: bytes read from memory, and
// operations on fp32 and on int8 values, with a multiplication and its addition counted as two.
#include <omp.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

#if defined(__AVX512BW__)
#include <immintrin.h>
#define WIDTH 64
#define X86(name) _mm512_##name
#elif defined(__AVX2__)
#include <immintrin.h>
#define WIDTH 32
#define X86(name) _mm256_##name
#else
#define WIDTH 16
#endif

typedef long long words __attribute__((vector_size(WIDTH)));
typedef float floats __attribute__((vector_size(WIDTH)));

enum { BYTES = 512 << 20, VECTORS = BYTES / WIDTH, LINE = 64 / WIDTH, PASSES = 9, SUMS = 12, STEPS = 1 << 21 };

// Makes the compiler compute a value, and forget what it is.
#ifdef __aarch64__
#define OPAQUE(value) __asm__ volatile("" : "+w"(value))
#else
#define OPAQUE(value) __asm__ volatile("" : "+v"(value))
#endif

static words *memory;
// How each thread reads. The fastest way differs between processors.
static int streams, lines_ahead;

// Random bytes, since a virtual machine's host may keep equal pages only once.
static void fill_memory(void) {
  memory = aligned_alloc(2 << 20, BYTES);
  madvise(memory, BYTES, MADV_HUGEPAGE);
  uint64_t state = 1;
  for (size_t i = 0; i < BYTES / sizeof state; i++) {
    ((uint64_t *)memory)[i] = state = state * 6364136223846793005u + 1442695040888963407u;
  }
}

// Each of these is one thread's share of a pass, and returns how much it did.

static double read_memory(void) {
  const size_t share = VECTORS / omp_get_num_threads() / LINE;
  // An odd length keeps the streams in different sets of the cache.
  const size_t lines = (share / streams - 1) | 1;
  const words *first = memory + omp_get_thread_num() * share * LINE;
  words sum = {0};
  for (size_t line = 0; line < lines; line++) {
    for (int stream = 0; stream < streams; stream++) {
      const words *at = first + (stream * lines + line) * LINE;
      if (lines_ahead) __builtin_prefetch(at + lines_ahead * LINE, 0, 2);
      for (int i = 0; i < LINE; i++) sum ^= at[i];
    }
  }
  OPAQUE(sum);
  return 64.0 * lines * streams;
}

static double multiply_floats(void) {
  floats sums[SUMS] = {0}, x = {0};
  for (int step = 0; step < STEPS; step++) {
#pragma GCC unroll SUMS
    for (int i = 0; i < SUMS; i++) {
      OPAQUE(x);
      sums[i] += x * x;
      OPAQUE(sums[i]);
    }
  }
  return 2.0 * STEPS * SUMS * WIDTH / sizeof(float);
}

#ifdef X86
static double multiply_bytes(void) {
  words sums[SUMS] = {0}, x = {0};
  for (int step = 0; step < STEPS; step++) {
#pragma GCC unroll SUMS
    for (int i = 0; i < SUMS; i++) {
      OPAQUE(x);
#if defined(__AVX512VNNI__) || defined(__AVXVNNI__)
      sums[i] = X86(dpbusd_epi32)(sums[i], x, x);
#else
      // Real sums must be widened now and then, so no product can quite reach this.
      sums[i] = X86(add_epi16)(sums[i], X86(maddubs_epi16)(x, x));
#endif
      OPAQUE(sums[i]);
    }
  }
  return 2.0 * STEPS * SUMS * WIDTH;
}
#endif

static int ascending(const void *a, const void *b) {
  const double x = *(const double *)a, y = *(const double *)b;
  return (x > y) - (x < y);
}

static double median_rate(double (*work)(void)) {
  double rates[PASSES];
  for (int pass = 0; pass < PASSES; pass++) {
    const double started = omp_get_wtime();
    double done = 0;
#pragma omp parallel reduction(+ : done)
    done += work();
    rates[pass] = done / (omp_get_wtime() - started);
  }
  qsort(rates, PASSES, sizeof *rates, ascending);
  return rates[PASSES / 2];
}

// The fastest way is timed afresh, since its trial also won by the luck of a drifting machine.
static double measure_bandwidth(void) {
  enum { REPEATS = 5 };
  double best = 0, total = 0;
  int best_streams = 1, best_ahead = 0;
  for (streams = 1; streams <= 8; streams *= 2) {
    for (lines_ahead = 0; lines_ahead <= 16; lines_ahead += 16) {
      const double rate = median_rate(read_memory);
      if (rate > best) best = rate, best_streams = streams, best_ahead = lines_ahead;
    }
  }
  streams = best_streams, lines_ahead = best_ahead;
  for (int i = 0; i < REPEATS; i++) total += median_rate(read_memory);
  return total / REPEATS;
}

int main(void) {
  fill_memory();
  const double bandwidth = measure_bandwidth();
  const double fp32 = median_rate(multiply_floats);
#ifdef X86
  const double int8 = median_rate(multiply_bytes);
#else
  const double int8 = 4 * fp32; // Not measured: Arm's dot product does four bytes in a float's place.
#endif
  printf("{\"bandwidth\": %.0f, \"fp32\": %.0f, \"int8\": %.0f}\n", bandwidth, fp32, int8);
}
