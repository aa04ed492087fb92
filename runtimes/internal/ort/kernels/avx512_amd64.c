// The loops for AVX-512.
#include <immintrin.h>

#define TARGET "avx512f,avx512bw,avx512dq,avx512vl,fma"
#define LANES 16
#define FLOAT_ROWS 8
#include "vector_loops.h"

INLINE float total(floats x) { return _mm512_reduce_add_ps(x); }

#include "float_loops.h"
#include "attention_loops.h"
#include "norm_loops.h"

const instruction_set avx512_loops = {multiply, gate, attend, join_spans, store_tokens, rotate, normalize};
