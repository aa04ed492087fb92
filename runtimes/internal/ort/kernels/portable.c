// The loops for any processor. On Arm the vectors are NEON's.
#define LANES 4
#define FLOAT_ROWS 6
#include "vector_loops.h"

INLINE float total(floats x) { return (x[0] + x[2]) + (x[1] + x[3]); }

#include "float_loops.h"
#include "attention_loops.h"
#include "norm_loops.h"

const instruction_set portable_loops = {multiply, gate, attend, join_spans, store_tokens, rotate, normalize};
