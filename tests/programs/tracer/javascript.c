/* Runs a script in Duktape, the JavaScript engine. Duktape seeds its hashes with an address, so its
 * memory lies at a fixed one and every run makes the same calls. */
#include <stdio.h>
#include <string.h>

#include "duktape.h"

static _Alignas(16) char heap[1 << 26];
static size_t used;

static void *allocate(void *unused, duk_size_t size)
{
    void *block = heap + used;
    used += (size + 31) & ~(size_t)15;
    return block;
}

static void *reallocate(void *unused, void *block, duk_size_t size)
{
    return block ? memmove(allocate(NULL, size), block, size) : allocate(NULL, size);
}

static void release(void *unused, void *block)
{
}

int main(int argc, char **argv)
{
    duk_context *context = duk_create_heap(allocate, reallocate, release, NULL, NULL);
    duk_eval_string(context, argv[1]);
    puts(duk_safe_to_string(context, -1));
    duk_destroy_heap(context);
}
