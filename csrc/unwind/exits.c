#include "unwind/exits.h"

enum { FUNCTIONS_MAX = 32, FUNCTION_SIZE_MAX = 256 << 10 };

typedef struct {
    Unwinder *unwinder;
    Exits exits;
    size_t count;
    Range functions[FUNCTIONS_MAX]; /* those that the call can run without a frame of its own */
} Search;

static const Exits NO_EXITS, ANY_EXIT = {.is_open = true};

static void add_exit(Exits *exits, Exit exit)
{
    for (size_t i = 0; i < exits->count; i++) {
        if (exits->items[i].entry == exit.entry && exit.entry)
            return;
    }
    if (exits->count < EXITS_MAX)
        exits->items[exits->count++] = exit;
    else
        exits->is_open = true;
}

/* For a minidump, which lacks the offset tables: where the files at hand have an import, or 0. */
static uint64_t definition_of(Process *process, const char *import)
{
    uint64_t offset;
    VEC_EACH (module, &process->dump->modules) {
        const Binary *binary = process_binary(process, module);
        if (binary->code && binary_symbol(binary, import, &offset))
            return module->start + offset;
    }
    return 0;
}

static void follow(Search *search, const Instruction *transfer)
{
    Process *process = search->unwinder->process;
    uint64_t target = destination_of(process, transfer);
    const char *import = target ? NULL : import_called(process, transfer);
    if (!target && transfer->slot) { /* a variable, or an offset table that is writable */
        target = dump_word(process->dump, transfer->slot);
        search->exits.is_by_variable |= target && !import;
    }
    if (!target && import)
        target = definition_of(process, import);
    uint64_t binder = target ? lazy_binder(process, target) : 0;
    search->exits.is_unbound |= binder && transfer->transfer == CALLS;
    target = binder ?: target;
    for (size_t i = 0; i < search->count; i++) {
        if (target >= search->functions[i].start && target < search->functions[i].end)
            return;
    }
    Range function;
    if (target ? process_lacks_code(process, target) : import != NULL) {
        import = import ?: import_called(process, transfer);
        add_exit(&search->exits,
                 (Exit){target, import, habits_of(dump_module_at(process->dump, target), import)});
    } else if (binder) {
        return; /* the function has yet to be reached */
    } else if (search->count < FUNCTIONS_MAX && process_extent_at(process, target, &function) &&
               function.end - function.start < FUNCTION_SIZE_MAX) {
        search->functions[search->count++] = function;
    } else {
        search->exits.is_open = true;
    }
}

static const Exits *exits_of(Unwinder *unwinder, const Instruction *call)
{
    uint64_t key = call->target ?: call->slot;
    const Exits *exits = key ? map_get(&unwinder->exits, key) : &ANY_EXIT;
    if (exits)
        return exits;
    Search search = {unwinder};
    follow(&search, call);
    search.exits.is_direct = search.exits.count && !search.exits.is_by_variable;
    for (size_t i = 0; i < search.count; i++) {
        Instruction jump;
        for (Range rest = search.functions[i];
             next_jump_out(unwinder, search.functions[i], &rest, &jump);)
            follow(&search, &jump);
    }
    return map_add_copy(&unwinder->exits, key, &search.exits, sizeof *exits, &unwinder->arena)
               ?: &ANY_EXIT;
}

const Exits *exits_of_call(Unwinder *unwinder, uint64_t return_address)
{
    const Instruction *call = &site_at(unwinder, return_address, false)->call;
    return call->transfer == CALLS ? exits_of(unwinder, call) : &NO_EXITS;
}

const Exits *exits_of_function(Unwinder *unwinder, uint64_t address)
{
    Range function;
    return process_extent_at(unwinder->process, address, &function)
               ? exits_of(unwinder, &(Instruction){.transfer = CALLS, .target = function.start})
               : &ANY_EXIT;
}

const Exits *exits_of_slot(Unwinder *unwinder, uint64_t slot)
{
    return exits_of(unwinder, &(Instruction){.transfer = CALLS, .slot = slot});
}

bool calls_back(const Exits *exits)
{
    for (size_t i = 0; i < exits->count; i++) {
        if (exits->items[i].habits.may_call_back)
            return true;
    }
    return exits->is_open || exits->is_by_variable;
}
