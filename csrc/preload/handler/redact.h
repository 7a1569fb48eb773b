/* Keeps the command line and the environment out of a slim core. Their place at the top of the main
 * stack is blanked, and copies on stacks and in thread-local variables are overwritten. */
#pragma once

#include "layout/secrets.h"
#include "preload/handler/maps.h"

/* Zeroed before use, but for the storage that `locals`, `moved_text` and the filter point to. */
typedef struct {
    SlimRange blanks[2]; /* around the program's path */
    SlimRange *locals;   /* for each mapping, the part that holds a thread's variables */
    Secrets secrets;
    char *moved_text;
    size_t moved_capacity;
} Redactor;

/* At installation. The program may later replace `environ` and leave the first list as it is, or
 * write its title over the arguments. */
void redactor_remember_start_up(void);
/* The arguments and variables as they were then, if the program has overwritten any. */
Reader redactor_overwritten_text(void);
void redactor_add_locals(Redactor *redactor, const Maps *maps, SlimRange locals);
/* Call it once all those are added. */
void redactor_prepare(Redactor *redactor, const Maps *maps);
/* `copy` is of the `size` bytes at `address`, which are in one mapping. */
void redact(Redactor *redactor, const Maps *maps, uintptr_t address, uint8_t *copy, size_t size);
