// Reads memory with every thread, and prints the bytes a second of each pass.
#include <omp.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

typedef uint64_t line __attribute__((vector_size(64)));

int main(void) {
  const size_t bytes = 512 << 20, lines = bytes / sizeof(line), ahead = 64;
  line *memory = aligned_alloc(2 << 20, bytes);
  madvise(memory, bytes, MADV_HUGEPAGE);
  memset(memory, 1, bytes);
  uint64_t total = 0;
  // As long as a request's decoding takes, since the machine's speed drifts.
  for (int pass = 0; pass < 64; pass++) {
    const double started = omp_get_wtime();
#pragma omp parallel reduction(+ : total)
    {
      line sum = {0};
#pragma omp for
      for (size_t i = 0; i < lines; i++) {
        __builtin_prefetch(memory + i + ahead, 0, 2);
        sum += memory[i];
      }
      total += sum[0];
    }
    printf("%f\n", bytes / (omp_get_wtime() - started));
  }
  return total == 0;
}
