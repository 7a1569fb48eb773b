/* Reports its own crash, with backtrace_symbols or, given an argument, as symbolizer markup. */
#define _GNU_SOURCE
#include <execinfo.h>
#include <link.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static int wants_markup;
int *volatile nowhere;

static void print_build_id(const struct dl_phdr_info *module, const ElfW(Phdr) * segment)
{
    const char *at = (const char *)module->dlpi_addr + segment->p_vaddr;
    for (const char *end = at + segment->p_memsz; at < end;) {
        const ElfW(Nhdr) *note = (const void *)at;
        const unsigned char *content =
            (const unsigned char *)(note + 1) + ((note->n_namesz + 3) & ~3);
        for (unsigned i = 0; note->n_type == NT_GNU_BUILD_ID && i < note->n_descsz; i++)
            fprintf(stderr, "%02x", content[i]);
        at = (const char *)content + ((note->n_descsz + 3) & ~3);
    }
}

static int print_module(struct dl_phdr_info *module, size_t size, void *count)
{
    int id = (*(int *)count)++;
    const ElfW(Phdr) *first = module->dlpi_phdr, *end = first + module->dlpi_phnum;
    fprintf(stderr, "{{{module:%d:%s:elf:", id, id ? module->dlpi_name : "own_handler");
    for (const ElfW(Phdr) *segment = first; segment < end; segment++) {
        if (segment->p_type == PT_NOTE)
            print_build_id(module, segment);
    }
    fputs("}}}\n", stderr);
    for (const ElfW(Phdr) *segment = first; segment < end; segment++) {
        if (segment->p_type == PT_LOAD)
            fprintf(stderr, "{{{mmap:%#lx:%#lx:load:%d:rx:%#lx}}}\n",
                    module->dlpi_addr + segment->p_vaddr, segment->p_memsz, id, segment->p_vaddr);
    }
    return 0;
}

static void on_signal(int number)
{
    void *frames[32];
    int count = backtrace(frames, 32), modules = 0;
    fprintf(stderr, "Error: signal %d:\n", number);
    if (wants_markup) {
        fputs("{{{reset}}}\n", stderr);
        dl_iterate_phdr(print_module, &modules);
    }
    char **lines = backtrace_symbols(frames, count);
    for (int i = 0; i < count; i++) {
        if (wants_markup)
            fprintf(stderr, "{{{bt:%d:%p}}}\n", i, frames[i]);
        else
            fprintf(stderr, "%s\n", lines[i]);
    }
    signal(number, SIG_DFL);
}

__attribute__((noinline)) void store(void)
{
    nowhere = 0;
    *nowhere = 1; // store
}

__attribute__((noinline)) int update(void)
{
    store(); // update
    return 1;
}

int main(int argc, char **argv)
{
    wants_markup = argc > 1;
    signal(SIGSEGV, on_signal);
    return update() + 1; // main
}
