#include "preload/handler/keep.h"

#include <sys/auxv.h>

#include "layout/ring.h"
#include "preload/handler/keep_cause.h"
#include "preload/handler/memory.h"

#define WORD sizeof(uintptr_t)

enum {
    RED_ZONE = 128,
    /* Kept above the last frame: of a whole stack, and of one that the engine must search. */
    WHOLE_STACK_MARGIN = 256,
    BROKEN_STACK_MARGIN = 256 << 10,
    LARGEST_STACK = 64 << 20,
    CODE_MARGIN = 16,
    KEPT_TLS = 4096,
    /* An rwlock's futex is 12 bytes from its start, and a mutex's is at its start. */
    LOCK_BEFORE = 12,
    LOCK_AFTER = 24,
    RESERVED_SLOTS = 3,
    LARGEST_OFFSET_TABLE = 1 << 20,
    LARGEST_SYSTEM_DATA = 64 << 10,
};

static void keep_stack_part(Keeper *keeper, uintptr_t low, uintptr_t high, size_t margin)
{
    const SlimMapping *stack = maps_stack(&keeper->crash->maps, low);
    if (!stack)
        return;
    uint64_t start = low > stack->start + RED_ZONE ? low - RED_ZONE : stack->start;
    uint64_t end = (high > start ? high : start) + (uint64_t)margin;
    if (end > stack->end)
        end = stack->end;
    SlimRange part = {start, end - start < LARGEST_STACK ? end : start + LARGEST_STACK};
    keep_range(keeper, part);
    redactor_add_locals(&keeper->crash->redactor, &keeper->crash->maps, part);
}

/* Keeps only as far as the frames reach, since a coroutine's stack is mapped as part of the
 * heap. */
static void keep_stack(Keeper *keeper, const ucontext_t *context)
{
    Unwinder *unwinder = &keeper->crash->unwinder;
    Maps *maps = &keeper->crash->maps;
    unwind_begin(unwinder, maps, context);
    uintptr_t low = unwinder->frame.sp, high = low;
    const SlimMapping *stack = maps_stack(maps, low);
    for (Frame frame; unwind_next(unwinder, &frame);) {
        Module *module = maps_module(maps, frame.pc);
        if (module)
            module->on_stack = true;
        else /* generated code is in no file */
            keep(keeper, frame.pc - CODE_MARGIN, 2 * CODE_MARGIN);
        /* A signal handler or a coroutine has its own stack. */
        if (frame.sp < high || !stack || frame.sp > stack->end) {
            keep_stack_part(keeper, low, high, sizeof(ucontext_t));
            low = frame.sp;
            stack = maps_stack(maps, low);
        }
        high = frame.sp;
    }
    bool whole = unwinder->stop == STOP_OUTERMOST;
    keep_stack_part(keeper, low, high, whole ? WHOLE_STACK_MARGIN : BROKEN_STACK_MARGIN);
}

static void keep_thread(Keeper *keeper, const StoppedThread *thread)
{
    const Maps *maps = &keeper->crash->maps;
    uintptr_t pointer = thread->thread_pointer;
    keep_stack(keeper, thread->context);
    uintptr_t futex = arch_awaited_futex(thread->context);
    if (futex)
        keep(keeper, futex - LOCK_BEFORE, LOCK_BEFORE + LOCK_AFTER);
    keep_range(keeper, cause_thread_descriptor(pointer));
    keep_range(keeper, cause_tls_table(maps, pointer));
    SlimRange tls = cause_static_tls(maps, pointer);
    if (tls.end - tls.start <= KEPT_TLS || thread == &keeper->crash->crashed) {
        keep_range(keeper, tls);
        redactor_add_locals(&keeper->crash->redactor, maps, tls);
    }
}

static void keep_link_map(Keeper *keeper)
{
    const Module *program = maps_program(&keeper->crash->maps);
    uintptr_t debug = program ? module_dynamic(program, DT_DEBUG) : 0;
    keep(keeper, debug, sizeof(struct r_debug) + WORD);
    uintptr_t next = memory_word(debug + offsetof(struct r_debug, r_map));
    struct link_map entry;
    for (size_t i = 0; i < MAX_MODULES && memory_read(next, &entry, sizeof entry); i++) {
        keep(keeper, next, sizeof entry);
        keep_string(keeper, (uintptr_t)entry.l_name);
        next = (uintptr_t)entry.l_next;
    }
}

static bool read_for_rings(void *context, uint64_t address, void *buffer, size_t size)
{
    return memory_read(address, buffer, size);
}

static void keep_for_rings(void *keeper, uint64_t address, uint64_t size)
{
    keep(keeper, address, size);
}

/* The GOT shows which function a PLT call reached, and so which tail calls followed. Part of it
 * follows the dynamic section, in the RELRO segment. */
static void keep_offset_table(Keeper *keeper, const Module *module)
{
    const ElfW(Phdr) *dynamic = module_segment(module, PT_DYNAMIC);
    const ElfW(Phdr) *relro = module_segment(module, PT_GNU_RELRO);
    size_t size = dynamic && relro ? relro->p_vaddr + relro->p_memsz - dynamic->p_vaddr : 0;
    if (size && size <= LARGEST_OFFSET_TABLE)
        keep(keeper, module->bias + dynamic->p_vaddr, size);
    size_t relocation_words = module_dynamic(module, DT_PLTREL) == DT_RELA ? 3 : 2;
    size = RESERVED_SLOTS * WORD + module_dynamic(module, DT_PLTRELSZ) / relocation_words;
    if (size <= LARGEST_OFFSET_TABLE)
        keep(keeper, module_dynamic_address(module, DT_PLTGOT), size);
}

static void keep_module(Keeper *keeper, const Module *module)
{
    bool is_vdso = module->start == getauxval(AT_SYSINFO_EHDR);
    const SlimMapping *first = maps_mapping(&keeper->crash->maps, module->start);
    keep(keeper, module->start, is_vdso ? first->end - first->start : getauxval(AT_PAGESZ));
    keep(keeper, (uintptr_t)module->segments, module->segment_count * sizeof *module->segments);
    /* gdb finds the list of threads in the data of the loader or of libpthread. */
    bool lists_threads = module->start == getauxval(AT_BASE) || strstr(module->path, "/libpthread");
    for (size_t i = 0; i < module->segment_count; i++) {
        const ElfW(Phdr) *segment = &module->segments[i];
        bool is_data = segment->p_type == PT_LOAD && segment->p_flags & PF_W;
        if (segment->p_memsz <= LARGEST_SYSTEM_DATA &&
            (segment->p_type == PT_NOTE || segment->p_type == PT_DYNAMIC ||
             (lists_threads && is_data)))
            keep(keeper, module->bias + segment->p_vaddr, segment->p_memsz);
    }
    ring_each_range(&(RingMemory){.read = read_for_rings}, module->start, keep_for_rings, keeper);
}

bool keep_choose(Crash *crash, SlimRanges *kept)
{
    Keeper keeper = {crash, kept};
    memory_forget(); /* other threads have run since */
    keep_cause(&keeper);
    keep_link_map(&keeper);
    keep(&keeper, maps_libc_symbol(&crash->maps, "__nptl_rtld_global"), WORD);
    keep_string(&keeper, getauxval(AT_EXECFN));
    for (size_t i = 0; i < crash->maps.module_count; i++)
        keep_module(&keeper, &crash->maps.modules[i]);
    for (const SlimThread *thread = &crash->crashed.thread; thread; thread = thread->next)
        keep_thread(&keeper, (const StoppedThread *)thread);
    for (size_t i = 0; i < crash->maps.module_count; i++)
        if (crash->maps.modules[i].on_stack)
            keep_offset_table(&keeper, &crash->maps.modules[i]);
    return !keeper.overflowed;
}
