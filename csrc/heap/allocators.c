#include "heap/allocators.h"

#include "base/text.h"

static const struct {
    const char *name, *library, *symbol;
} ALLOCATORS[] = {
    {"jemalloc", "libjemalloc", "mallctl"},
    {"jemalloc", "libjemalloc", "je_mallctl"},
    {"jemalloc", "libjemalloc", "_rjem_mallctl"},
    {"tcmalloc", "libtcmalloc", "tc_malloc"},
    {"tcmalloc", "libtcmalloc", "TCMallocInternalMalloc"},
    {"mimalloc", "libmimalloc", "mi_malloc"},
    {"AddressSanitizer's allocator", "libasan", "__asan_init"},
    {"AddressSanitizer's allocator", "libclang_rt.asan", "__asan_init"},
    {"ThreadSanitizer's allocator", "libtsan", "__tsan_init"},
    {"LeakSanitizer's allocator", "liblsan", "__lsan_init"},
    {"musl's allocator", "ld-musl-", "__malloc_context"},
    {"musl's allocator", "libc.musl-", "__malloc_context"},
};

const char *other_allocator(Process *process)
{
    const Dump *dump = process->dump;
    for (size_t i = 0; i < COUNT_OF(ALLOCATORS); i++) {
        VEC_EACH (module, &dump->modules) {
            if (starts_with(module->name, ALLOCATORS[i].library) ||
                starts_with(base_name(module->loader_path ?: ""), ALLOCATORS[i].library))
                return ALLOCATORS[i].name;
        }
        if (dump->executable && process_symbol(process, dump->executable, ALLOCATORS[i].symbol))
            return ALLOCATORS[i].name;
    }
    return NULL;
}
