/* Dictionaries, sets and instance attributes. They are searched in order, as hashes are salted. */
#pragma once

#include "languages/cpython/objects.h"

enum { DICT_ENTRIES_MAX = 1 << 20 };

typedef struct {
    uint64_t entries, entry_size, values, next, count;
    Object key, value;
} DictWalk;

/* Both are empty for anything else. */
DictWalk walk_dict(Heap *heap, Object dict);
DictWalk walk_attributes(Heap *heap, Object object);
/* Sets `key` and `value`. */
bool walk_on(Heap *heap, DictWalk *walk);
/* The value whose key is the ASCII string `name`. */
Object walk_to(Heap *heap, DictWalk walk, const char *name);
Object attribute_of(Heap *heap, Object object, const char *name); /* not one of its class */

typedef struct {
    uint64_t next, end; /* they still differ after the walk if the dump lacks the rest */
    Object key;
} SetWalk;

SetWalk walk_set(Heap *heap, Object set, uint64_t slots_max);
bool walk_set_on(Heap *heap, SetWalk *walk);
