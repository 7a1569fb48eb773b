/* sanitized NUMBER: does what AddressSanitizer or UndefinedBehaviorSanitizer stops. */
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

char *volatile block;
volatile int sink = INT_MAX;
volatile size_t length = 32;
char line[64];

/* clang-format off */
void use_after_free(void) { free(block); sink = block[1]; }
void copy_too_much(void) { memcpy(block, line, length); sink = 1; }
void print_freed(void) { free(block); sink = snprintf(line, sizeof line, "<%s>", block); }
void compare_too_much(void) { sink = memcmp(block, line, length); }
void free_twice(void) { free(block); free(block); sink = 2; }
void add_too_much(void) { sink = sink + 1; }
/* clang-format on */

int main(int argc, char **argv)
{
    void (*const bugs[])(void) = {use_after_free,   copy_too_much, print_freed,
                                  compare_too_much, free_twice,    add_too_much};
    block = calloc(8, 1);
    bugs[atoi(argv[1])]();
}
