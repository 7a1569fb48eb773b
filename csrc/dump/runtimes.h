/* The C and C++ libraries among a dump's modules, by their names. `module` may be NULL. */
#pragma once

#include "dump/dump.h"

/* glibc or musl, with the loader. */
bool is_c_library(const Module *module);
/* glibc's. musl's is its C library too. */
bool is_loader(const Module *module);
/* libstdc++ or libc++, with their unwinders. */
bool is_cxx_library(const Module *module);
bool is_runtime_library(const Module *module); /* any of those */
/* libc itself, or a static program, which may have another C library; else NULL. */
const Module *find_glibc(const Dump *dump);
bool is_node_module(const char *name);  /* Node, or its library; `name` may be NULL */
bool is_jvm_module(const char *name);   /* likewise for HotSpot */
bool is_glibc_module(const char *name); /* and for glibc's libc */
const Module *find_jvm(const Dump *dump);
