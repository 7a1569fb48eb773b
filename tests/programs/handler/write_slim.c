/* Writes a slim core of made-up memory, in which the byte at address A is A % 251 + 1.
 *
 * Arguments: word size, capacity for ranges, buffer size. Each line of input is a letter and two
 * addresses: m for a mapping, f for that of a file, k to keep, b to blank. */
#include <elf.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "layout/slim_core.h"

static SlimMapping mappings[1 << 17];
static SlimRange blanks[64];

static bool read_pattern(void *context, uint64_t address, void *buffer, size_t size)
{
    for (size_t i = 0; i < size; i++)
        ((uint8_t *)buffer)[i] = (address + i) % 251 + 1;
    return true;
}

static bool write_out(void *context, const void *bytes, size_t size)
{
    return fwrite(bytes, 1, size, stdout) == size;
}

int main(int count, char **arguments)
{
    static const uint64_t registers[27];
    bool wide = atoi(arguments[1]) == 8;
    SlimRanges kept = {.capacity = atoi(arguments[2])};
    SlimThread second = {.tid = 78, .registers = registers};
    SlimCore core = {
        .machine = wide ? EM_X86_64 : EM_386,
        .word_size = wide ? 8 : 4,
        .registers_size = wide ? 27 * 8 : 17 * 4,
        .page_size = 1,
        .pid = 76,
        .signal = 11,
        .name = "a-name-that-is-too-long",
        .threads = &(SlimThread){.next = &second, .tid = 77, .registers = registers},
        .mappings = mappings,
        .kept = &kept,
        .blanks = blanks,
        .read = read_pattern,
        .write = write_out,
        .buffer_size = atoi(arguments[3]),
    };
    kept.items = calloc(kept.capacity, sizeof *kept.items);
    core.buffer = malloc(core.buffer_size);
    char kind;
    bool ok = true;
    for (uint64_t start, end; scanf(" %c %" SCNu64 " %" SCNu64, &kind, &start, &end) == 3;) {
        if (kind == 'k')
            ok &= slim_ranges_add(&kept, start, end);
        else if (kind == 'b')
            blanks[core.blank_count++] = (SlimRange){start, end};
        else
            mappings[core.mapping_count++] =
                (SlimMapping){start, end, 5, kind == 'f' ? "/some/file" : NULL, PF_R};
    }
    ok &= slim_core_write(&core);
    free(kept.items);
    free(core.buffer);
    return !ok;
}
