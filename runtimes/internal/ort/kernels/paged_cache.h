// A layer's cache, as the operators that use it see it.
#ifndef ORTSERVE_PAGED_CACHE_H
#define ORTSERVE_PAGED_CACHE_H

#include "operator.h"

// paged_cache is blocks of keys and of values, and a table of blocks for each row.
typedef struct {
  float *keys, *values;
  const int32_t *table;
  size_t blocks, block_size, heads, head_size, rows, table_width;
  bool narrow;
} paged_cache;

// open_cache checks tensors of [blocks, block size, heads, words of a token] and a
// table of [rows, width]. The attribute bits is 16 for a narrow cache.
const char *open_cache(const call *, const tensor *keys, const tensor *values, const tensor *table, paged_cache *);
// check_blocks checks the entries of the table for a row's positions from first up to end.
const char *check_blocks(const paged_cache *, size_t row, size_t first, size_t end);
// claim_cache checks that the outputs from this one on are the cache's own memory.
const char *claim_cache(call *, size_t index, const tensor *keys, const paged_cache *);

static inline memory head_memory(const paged_cache *cache, size_t row, size_t head, size_t first, size_t end) {
  const size_t words = words_of_token(cache->head_size, cache->narrow), offset = head * page_keys * words;
  return (memory){
      .keys = cache->keys + offset, .values = cache->values + offset, .blocks = cache->table + row * cache->table_width,
      .block_size = cache->block_size, .pitch = cache->heads * words, .head_size = cache->head_size, .narrow = cache->narrow,
      .first = first, .end = end,
  };
}

#endif
