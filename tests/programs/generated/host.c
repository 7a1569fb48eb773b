/* A small JIT host: `host OBJECT FUNCTION [register] [COPIES]` loads an object's code at a new
 * address, and calls a function of it with a null pointer. It prints its pid and that address.
 * With `register`, it lists the object through gdb's JIT interface as LLVM does, after COPIES
 * others. */
#include <elf.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { ROOM = 1 << 16 };

typedef struct Entry {
    struct Entry *next, *previous;
    const char *image;
    uint64_t size;
} Entry;

struct {
    uint32_t version, action;
    Entry *relevant, *first;
} __jit_debug_descriptor = {1};

static void add_entry(const char *image, size_t size)
{
    Entry *entry = malloc(sizeof *entry);
    *entry = (Entry){__jit_debug_descriptor.first, NULL, image, size};
    __jit_debug_descriptor.first = entry;
}

__attribute__((noinline)) int run_query(int (*query)(void *))
{
    return query(NULL) + 1;
}

int main(int count, char **words)
{
    char *image = malloc(ROOM);
    size_t size = fread(image, 1, ROOM, fopen(words[1], "r"));
    char *code =
        mmap(NULL, ROOM, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    Elf64_Ehdr *header = (Elf64_Ehdr *)image;
    Elf64_Shdr *sections = (Elf64_Shdr *)(image + header->e_shoff), *text = &sections[1];
    memcpy(code, image + text->sh_offset, text->sh_size);
    text->sh_addr = (uintptr_t)code;
    if (count > 3)
        add_entry(image, size);
    for (long i = count > 4 ? atol(words[4]) : 0; i > 0; i--) {
        char *copy = memcpy(malloc(size), image, size);
        ((Elf64_Shdr *)(copy + header->e_shoff))[1].sh_addr += (uint64_t)i * ROOM;
        add_entry(copy, size);
    }
    for (Elf64_Shdr *table = sections; table < sections + header->e_shnum; table++) {
        Elf64_Sym *symbols = (Elf64_Sym *)(image + table->sh_offset);
        const char *names = image + sections[table->sh_link].sh_offset;
        for (size_t i = 0; table->sh_type == SHT_SYMTAB && i < table->sh_size / sizeof *symbols;
             i++) {
            if (strcmp(names + symbols[i].st_name, words[2]) != 0)
                continue;
            printf("%d %p %p\n", getpid(), code + symbols[i].st_value, image);
            fflush(stdout);
            return run_query((int (*)(void *))(code + symbols[i].st_value)) + 1;
        }
    }
    return 1;
}
