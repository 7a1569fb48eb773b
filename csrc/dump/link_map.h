/* The dynamic loader's own list of what it has loaded. */
#pragma once

#include "dump/dump.h"

typedef struct {
    uint64_t bias, dynamic;
    const char *path;
} LinkMapEntry;
typedef VEC(LinkMapEntry) LinkMap;

/* Empty for a static program or a damaged list. False when memory runs out. */
bool read_link_map(Dump *dump, const Module *executable, LinkMap *entries);
