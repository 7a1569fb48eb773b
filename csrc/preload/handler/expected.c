#include "preload/handler/expected.h"

enum { GO_BUILD_ID_NOTE = 4 };

static const char *const RUNTIME_SYMBOLS[] = {
    "JNI_CreateJavaVM", "coreclr_initialize", "mono_jit_init",
    "jl_init",          "siglongjmp", /* imported: its use is to leave a handler */
};

static bool is_runtime(Module *module)
{
    for (size_t i = 0; i < sizeof RUNTIME_SYMBOLS / sizeof *RUNTIME_SYMBOLS; i++)
        if (module_dynamic_symbol(module, RUNTIME_SYMBOLS[i]))
            return true;
    return module_note(module, "Go", GO_BUILD_ID_NOTE).bytes;
}

/* Garbage collectors and lazy mappings protect pages on purpose. A fault in a stack's guard is not
 * of that kind. */
static bool is_on_protected_page(const Crash *crash)
{
    return crash->info->si_signo == SIGSEGV && crash->info->si_code == SEGV_ACCERR &&
           !is_overflow(crash);
}

bool expected_by_previous_handler(Crash *crash)
{
    Maps *maps = &crash->maps;
    Registers registers;
    arch_registers(crash->crashed.context, &registers);
    bool in_generated_code =
        !maps_module(maps, registers.pc) && maps_allow(maps, registers.pc, PF_X);
    Module *owner = maps_module(maps, crash->previous_handler);
    return in_generated_code || is_on_protected_page(crash) || (owner && is_runtime(owner));
}
