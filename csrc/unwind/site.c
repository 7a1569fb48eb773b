#include "unwind/site.h"

#include "unwind/v8_frames.h"

static bool starts_function(Process *process, uint64_t pc)
{
    const Module *module = dump_module_at(process->dump, pc);
    Range function;
    if (!module || process_function_at(process, pc, &function))
        return module && function.start == pc;
    /* Without a symbol: the rules begin here, and nothing covers the byte before. */
    Binary *binary = process_binary_with_code(process, module);
    AUTO_FREE Dwarf_Frame *here = binary_frame_at(binary, pc - module->start);
    AUTO_FREE Dwarf_Frame *before = binary_frame_at(binary, pc - module->start - 1);
    return here && !before;
}

const Site *site_at(Unwinder *unwinder, uint64_t pc, bool exact)
{
    static const Site nowhere = {.call.transfer = UNDECODABLE};
    Process *process = unwinder->process;
    const Site *recent = unwinder->recent_site;
    if (recent && recent->pc == pc && recent->exact == exact)
        return recent;
    uint64_t key = hash_word(pc, exact);
    Site *site = map_get(&unwinder->sites, key);
    if (site)
        return unwinder->recent_site = site;
    if (!dump_is_code(process->dump, pc - !exact) && !dump_is_code(process->dump, pc))
        return &nowhere;
    if (!(site = arena_alloc(&unwinder->arena, sizeof *site)) ||
        !map_put(&unwinder->sites, key, site))
        return &nowhere;
    *site = (Site){pc, exact, .is_code = true};
    site->is_missing = process_lacks_code(process, pc - !exact);
    site->trampoline = trampoline_at(process, pc);
    site->rules = cfi_rules_at(process, pc - !exact, &unwinder->arena);
    site->call = exact || site->trampoline ? nowhere.call : transfer_before(process, pc, CALLS);
    site->is_planted = !exact && !site->trampoline && site->call.transfer == UNDECODABLE &&
                       starts_function(process, pc);
    /* When V8 deoptimises a function, its frame resumes at the start of a builtin such as
     * Builtins_InterpreterEnterAtBytecode. Its callers are still there. */
    if (site->is_planted && is_v8_builtin(process_name_at(process, pc))) {
        site->is_planted = false;
        site->is_resumption = true;
        site->call = (Instruction){.transfer = CALLS};
    }
    return site;
}
