#include "languages/go/reader.h"

#include "base/text.h"
#include "languages/go/death.h"
#include "languages/go/goroutines.h"
#include "languages/go/stacks.h"
#include "languages/go/steps.h"
#include "languages/go/tasks.h"

typedef struct {
    const ElfFile *file;
    GoVersion version;
} VersionSearch;

static void read_version(void *context)
{
    VersionSearch *search = context;
    search->version = go_version_of(search->file);
}

static bool add_module(Analysis *analysis, const Module *module, Binary *binary)
{
    Process *process = &analysis->process;
    if (!analysis->go &&
        !(analysis->go = arena_copy(&analysis->report.arena, &(Go){process}, sizeof(Go))))
        return false;
    VersionSearch search = {binary->code};
    if (binary->code)
        binary_guard(binary, read_version, &search);
    const GoTable *table = binary_go_table(binary);
    return VEC_PUSH(
        &analysis->go->modules,
        (GoModule){module->start, module, search.version, table,
                   table ? go_layout_for(search.version.minor, process->dump->arch->word) : NULL});
}

/* Notes are aligned to 4 bytes. memmem is slow on a page that is mostly zeros. */
static bool has_go_note(const Module *module)
{
    static const char type_and_owner[] = "\4\0\0\0Go\0";
    size_t size = module->image ? min_u64(module->image_size, DUMP_PAGE) : 0;
    for (size_t at = 0; at + sizeof type_and_owner <= size; at += 4) {
        if (memcmp(module->image + at, type_and_owner, sizeof type_and_owner) == 0)
            return true;
    }
    return false;
}

bool go_detect(Analysis *analysis, Unwinder *unwinder, Error *error)
{
    Process *process = &analysis->process;
    VEC_EACH (module, &process->dump->modules) {
        /* Other modules are downloaded only once a stack leads into them. */
        Binary *binary = process_binary(process, module);
        if (!binary->code && has_go_note(module))
            binary = process_binary_with_code(process, module);
        const ElfFile *file = binary->code ?: binary->debug;
        if ((file ? file->has_go : has_go_note(module)) && !add_module(analysis, module, binary))
            return fail_memory(error);
    }
    Go *go = analysis->go;
    if (!go)
        return true;
    go->steps = (RuntimeSteps){go, go_step};
    unwinder->runtime = &go->steps;
    return process->dump->log ||
           (read_goroutines(go, error) && unwind_goroutines(go, analysis, unwinder, error));
}

Language go_name(Analysis *analysis, uint64_t address, const Location **location)
{
    const GoModule *module = analysis->go ? go_module_at(analysis->go, address) : NULL;
    if (!module)
        return LANGUAGE_NATIVE;
    bool is_go = module->table ? go_code_at(analysis->go, address, true)->name != NULL
                               : ends_with((*location)->frames[0].file ?: "", ".go");
    return is_go ? LANGUAGE_GO : LANGUAGE_NATIVE;
}

bool go_read(Analysis *analysis, bool with_variables, Error *error)
{
    Go *go = analysis->go;
    return !go || add_goroutine_tasks(go, analysis, find_culprit(go, analysis)) ||
           fail_memory(error);
}

void go_explain(Analysis *analysis)
{
    if (analysis->go)
        explain_death(analysis->go, analysis);
}

static void judge_module(Analysis *analysis, const GoModule *module)
{
    const char *name = module->module->name;
    if (!process_binary(&analysis->process, module->module)->code)
        report_warn(&analysis->report,
                    "No goroutines: they need the executable file %s, stripped or not. Name its "
                    "folder with --symbols, or use --sysroot.",
                    name);
    else if (!module->version.minor)
        report_warn(
            &analysis->report,
            "No goroutines, and inlined frames may be missing: %s was built by %s, and only "
            "Go 1.%d to 1.%d are known. Update gdbext, or try Delve.",
            name, *module->version.text ? module->version.text : "an unknown version of Go",
            GO_OLDEST, GO_NEWEST);
    else if (!module->layout)
        report_warn(&analysis->report,
                    "No goroutines: the table of Go functions in %s is damaged or in an unknown "
                    "format. Copy the file again, or try Delve.",
                    name);
}

void go_judge(Analysis *analysis)
{
    const Go *go = analysis->go;
    if (!go || go->process->dump->log)
        return;
    bool is_known = false;
    VEC_EACH (module, &go->modules) {
        judge_module(analysis, module);
        is_known |= module->layout != NULL;
    }
    if (is_known && !go->has_list)
        report_warn(&analysis->report,
                    "No goroutines: the runtime's list of them is damaged or not in the dump. Use "
                    "a full core, or run `gdbext slim` on a machine that has the program's file.");
    if (go->damaged)
        report_warn(&analysis->report,
                    "Up to %zu goroutine%s missing: the runtime's record is damaged or not in the "
                    "dump. Use a full core if there is one.",
                    go->damaged, go->damaged == 1 ? " is" : "s are");
    if (go->is_cut)
        report_warn(&analysis->report, "Some goroutines or their frames are left out, as there are "
                                       "more than the limit. Try Delve.");
}

void go_release(Analysis *analysis)
{
    Go *go = TAKE(analysis->go);
    if (!go)
        return;
    VEC_FREE(&go->modules);
    VEC_FREE(&go->goroutines);
    VEC_FREE(&go->attached);
    VEC_FREE(&go->switched);
    map_free(&go->code);
    map_free(&go->switched_by_tid);
    map_free(&go->creators);
    arena_free(&go->arena);
}
