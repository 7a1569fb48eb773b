#include "languages/go/code.h"

#include "base/text.h"

static const char WAITING_FUNCTIONS[] =
    "runtime.chanrecv runtime.chansend runtime.semacquire1 sync.(*Mutex).lockSlow "
    "internal/sync.(*Mutex).lockSlow sync.(*RWMutex).Lock sync.(*RWMutex).RLock "
    "sync.(*WaitGroup).Wait sync.(*Cond).Wait";

/* An ELF symbol table adds ".abi0" to the names of assembly functions. */
static CodeKind kind_by_name(const char *name, bool exact)
{
    static const struct {
        const char *name;
        CodeKind kind;
        bool only_in_call;
    } special[] = {
        {"runtime.sigpanic", CODE_INJECTED},
        {"runtime.asyncPreempt", CODE_INJECTED},
        {"runtime.debugCallV2", CODE_INJECTED},
        {"runtime.goexit", CODE_OUTERMOST},
        {"runtime.mcall", CODE_OUTERMOST},
        {"runtime.clone", CODE_OUTERMOST, true},
        {"runtime.rt0_go", CODE_OUTERMOST, true},
        {"runtime.systemstack", CODE_SYSTEM_STACK},
        {"runtime.morestack", CODE_MORE_STACK},
        {"runtime.asmcgocall", CODE_CALLS_C},
        {"runtime.cgocallback", CODE_CALLBACK},
        {"runtime.sigtramp", CODE_HANDLER},
        {"sigtramp", CODE_HANDLER},
        {"runtime.mstart", CODE_THREAD_START},
        {"crosscall2", CODE_CALLED_BY_C},
    };
    for (size_t i = 0; i < COUNT_OF(special); i++) {
        size_t length = strlen(special[i].name);
        if (starts_with(name, special[i].name) &&
            (!name[length] || same_text(name + length, ".abi0")))
            return special[i].only_in_call && exact ? CODE_ORDINARY : special[i].kind;
    }
    return CODE_FOREIGN;
}

static GoCode describe(Go *go, const GoModule *module, uint64_t pc, bool exact)
{
    uint64_t offset = pc - !exact - module->module->start;
    GoFunction function;
    if (!module->table) {
        const char *name = process_name_at(go->process, pc - !exact);
        return (GoCode){name, name ? kind_by_name(name, exact) : CODE_FOREIGN, -1};
    }
    if (!go_function_at(module->table, offset, &function))
        return (GoCode){.frame_size = -1};
    return (GoCode){function.name,
                    kind_by_name(function.name, exact)
                        ?: function.sets_sp ? CODE_SETS_SP
                                            : CODE_ORDINARY,
                    go_frame_size(module->table, &function, offset), offset == function.start,
                    !exact && in_word_list(WAITING_FUNCTIONS, function.name) &&
                        go_first_argument_is_live(module->table, &function, offset)};
}

const GoCode *go_code_at(Go *go, uint64_t pc, bool exact)
{
    static const GoCode foreign = {.frame_size = -1};
    const GoModule *module = go_module_at(go, pc - !exact);
    uint64_t key = pc << 1 | exact;
    const GoCode *code = module ? map_get(&go->code, key) : &foreign;
    if (code)
        return code;
    GoCode described = describe(go, module, pc, exact);
    return map_add_copy(&go->code, key, &described, sizeof described, &go->arena) ?: &foreign;
}
