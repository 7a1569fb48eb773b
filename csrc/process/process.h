/* A dump together with its modules' files: the process's whole address space, and its names. */
#pragma once

#include "find/resolve.h"
#include "process/jit_registry.h"

typedef struct {
    Dump *dump;
    Session *session;
    Progress *progress;
    Binary **binaries;  /* one for each of the dump's modules */
    Binary **stand_ins; /* likewise, and its own: NULL unless the dump carries the only code */
    bool prefetched;
    JitRegistry jit;
} Process;

/* Looks for every module's files on this machine. */
MUST_USE bool process_open(Process *process, Dump *dump, Session *session, Progress *progress,
                           Error *error);
void process_close(Process *process);

Binary *process_stand_in(const Process *process, const Module *module); /* or NULL */
Binary *process_binary(const Process *process, const Module *module);
/* The same, once its code has been downloaded if need be. */
Binary *process_binary_with_code(Process *process, const Module *module);

/* For generated code: the image that describes it, in which an offset is an address; or NULL. */
Binary *process_jit_image(Process *process, uint64_t address);

/* That binary's file with the code. NULL if there is none, or if `module` is NULL. */
const ElfFile *process_code_file(Process *process, const Module *module);

/* Like dump_read, but code and constants that the dump leaves out come from the modules' files. */
size_t process_read(Process *process, uint64_t address, void *buffer, size_t size);
uint64_t process_word(Process *process, uint64_t address); /* 0 if it cannot be read */
/* A string, cut at `limit` bytes; or NULL if it does not start in readable memory. */
const char *process_string(Process *process, uint64_t address, size_t limit, Arena *arena);

/* The address of a module's function or variable, or 0. */
uint64_t process_symbol(Process *process, const Module *module, const char *name);
/* The symbol whose code holds `address`, and where that is; NULL if there is none. */
const char *process_function_at(Process *process, uint64_t address, Range *extent);
const char *process_name_at(Process *process, uint64_t address); /* the same, without the extent */
/* The name that a frame at `address` has in a report, whatever is inlined there; or NULL. */
const char *process_physical_function(Process *process, uint64_t address);
/* For "f.cold", the part that gcc splits off f: the address of f. 0 for any other name. */
uint64_t process_hot_part(Process *process, uint64_t address, const char *name);
/* Where that function is, also without a symbol, if it has unwind rules. */
bool process_extent_at(Process *process, uint64_t address, Range *extent);
/* Whether it is in a module's code that neither the dump nor a file has. */
bool process_lacks_code(Process *process, uint64_t address);

/* Downloads the files of every module, on a stack or not, as a debugger needs them. */
void process_settle_all(Process *process);
/* Finds the split unit of an address, even where the cache has made that unnecessary. */
void process_find_split_unit(Process *process, uint64_t address);
