#include "languages/jit/reader.h"

#include "dump/runtimes.h"
#include "languages/jit/code_hash.h"
#include "languages/jit/names.h"
#include "languages/jit/perf_map.h"

/* Made when the first frame in generated code is met. */
typedef struct Jit {
    PerfMap perf_map;
    Map locations; /* by address */
} Jit;

/* Node's map also lists its builtins, for which a stripped Node has no symbols. */
static bool may_be_in_map(const Dump *dump, uint64_t address)
{
    const Module *module = dump_module_at(dump, address);
    return module ? is_node_module(module->name) : dump_is_generated_code(dump, address);
}

static bool list_addresses(const Analysis *analysis, Addresses *addresses)
{
    CLEANUP(map_free) Map seen = {0};
    VEC_EACH (stack, &analysis->stacks) {
        VEC_EACH (frame, &stack->frames) {
            uint64_t address = frame_address(frame);
            if (may_be_in_map(analysis->process.dump, address) && map_add_new(&seen, address) &&
                !VEC_PUSH(addresses, address))
                return false;
        }
    }
    return VEC_SORT(addresses);
}

static Jit *open_jit(Analysis *analysis)
{
    Jit *jit = arena_alloc(&analysis->report.arena, sizeof *jit);
    AUTO_VEC Addresses addresses = {0};
    if (jit && analysis->process.session->options.folders.count &&
        list_addresses(analysis, &addresses))
        perf_map_read(&jit->perf_map, &analysis->process, &addresses, &analysis->report.arena);
    return jit;
}

/* An image in the dump comes first: it is sure to be this process's, and may have lines. */
static const Location *locate(Analysis *analysis, uint64_t address)
{
    Process *process = &analysis->process;
    Binary *image = process_jit_image(process, address);
    const Location *location =
        image ? resolve_one(image, address, process->progress) : unknown_location();
    const SourceFrame *outermost = &location->frames[location->count - 1];
    const char *label = outermost->function ?: map_get(&analysis->jit->perf_map.names, address);
    return label && !outermost->file ? location_from_label(label, &analysis->report.arena)
                                     : location;
}

Language jit_name(Analysis *analysis, uint64_t address, const Location **location)
{
    const Dump *dump = analysis->process.dump;
    if ((*location)->frames[0].function)
        return dump_module_at(dump, address) ? LANGUAGE_NATIVE : LANGUAGE_GENERATED;
    if (!may_be_in_map(dump, address) || !(analysis->jit = analysis->jit ?: open_jit(analysis)))
        return LANGUAGE_NATIVE;
    const Location *found = map_get(&analysis->jit->locations, address);
    if (!found && (found = locate(analysis, address)))
        map_add(&analysis->jit->locations, address, found);
    if (found && found->frames[found->count - 1].function)
        *location = found;
    else if (dump_is_corrupt(dump)) /* its list of modules may be wrong */
        return LANGUAGE_NATIVE;
    /* Of the logs, only the handler's knows every module. */
    bool may_be_in_module = dump->log && dump->log->format != LOG_HANDLER;
    return may_be_in_module || dump_module_at(dump, address) ? LANGUAGE_NATIVE : LANGUAGE_GENERATED;
}

/* Gives the code that crashed an identity, if it has no name. Not where the pc is a matter of
 * chance, and not in a JVM or Node, which compile a function differently in each run. */
void jit_explain(Analysis *analysis)
{
    Kind kind = analysis->cause.kind;
    if (!analysis->jit || is_hang(kind) || kind == KIND_STACK_OVERFLOW ||
        find_jvm(analysis->process.dump))
        return;
    VEC_EACH (module, &analysis->process.dump->modules) {
        if (is_node_module(module->name))
            return;
    }
    VEC_EACH (frame, &crashed_thread(analysis)->frames) {
        if (frame->role == ROLE_MACHINERY || frame->role == ROLE_HANDLER ||
            (!frame->module && frame->language != LANGUAGE_GENERATED))
            continue;
        if (is_nameless_generated(frame))
            frame->code_hash = hash_code_at(&analysis->process, frame->pc, &analysis->report.arena);
        return;
    }
}

static bool has_nameless_frames(const ThreadReport *thread)
{
    VEC_EACH (frame, &thread->frames) {
        if (is_nameless_generated(frame))
            return true;
    }
    return false;
}

static void point_to_jhsdb(Analysis *analysis, const Module *jvm)
{
    /* jhsdb must be that of the same JDK: HOME/lib/server/libjvm.so has it in HOME/bin. */
    const char *home = jvm->path ?: "", *end = strstr(home, "/lib/server/libjvm.so");
    const Module *program = analysis->process.dump->executable;
    report_warn(&analysis->report,
                "Some Java frames have no names here. Get them from the full, uncompressed core "
                "with `%.*s%sjhsdb jstack --exe %s --core CORE`, or from the JVM's hs_err file.",
                end ? (int)(end - home) : 0, home, end ? "/bin/" : "",
                program && program->path ? program->path : "PROGRAM");
}

void jit_judge(Analysis *analysis)
{
    if (!analysis->jit)
        return;
    Report *report = &analysis->report;
    const Dump *dump = analysis->process.dump;
    const PerfMap *map = &analysis->jit->perf_map;
    const ThreadReport *nameless = NULL;
    VEC_EACH (thread, &report->threads)
        nameless = nameless ?: has_nameless_frames(thread) ? thread : NULL;
    if (!nameless)
        return;
    if (map->fault)
        report_warn(report, "%s is not used: %s.", map->path, map->fault);
    else if (map->foreign && !map->path)
        report_warn(report, "%s is not used: this process's map is perf-%d.map.", map->foreign,
                    dump->pid);
    if (analysis->process.jit.is_cut)
        report_warn(report, "Some of the code that was registered through gdb's JIT interface is "
                            "damaged, not in the dump, or past the limit. Try gdb on a full core.");
    if (find_jvm(dump))
        point_to_jhsdb(analysis, find_jvm(dump));
    else if (nameless == crashed_thread(analysis) && map->path && !map->fault)
        report_warn(report,
                    "Thread %d has frames in generated code that %s does not list. Look for them "
                    "in its runtime's own crash log.",
                    nameless->tid, map->path);
    else if (nameless == crashed_thread(analysis))
        report_warn(report,
                    "Thread %d has frames in generated code, which has no names. Have its runtime "
                    "write a perf map, as `node --perf-basic-prof` does, and name that with "
                    "--symbols.",
                    nameless->tid);
}

void jit_release(Analysis *analysis)
{
    Jit *jit = TAKE(analysis->jit);
    if (!jit)
        return;
    map_free(&jit->perf_map.names);
    map_free(&jit->locations);
}
