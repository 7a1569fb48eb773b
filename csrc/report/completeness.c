#include "report/completeness.h"

#include <inttypes.h>

#include "dump/slim_note.h"
#include "fingerprint/roles.h"
#include "report/failures.h"
#include "report/missing_files.h"
#include "report/overwritten.h"

void warn_of_fault(Report *report, const Dump *dump)
{
    const char *fault = dump_shortfall(dump).fault;
    const char *name =
        pages_fault(dump->pages) ? dump->file_name ?: "the dump" : "the original dump";
    if (dump_is_corrupt(dump))
        report_warn(report, "Values and frames from %s may be wrong or missing: %s.", name, fault);
    else if (fault)
        report_warn(report, "Part of %s cannot be read: %s.", name, fault);
}

bool fault_explains_losses(const Dump *dump)
{
    return !dump->log && dump_shortfall(dump).fault;
}

static void judge_dump(Analysis *analysis)
{
    Shortfall shortfall = dump_shortfall(analysis->process.dump);
    analysis->report.complete &= !shortfall.lacks_data;
    if (shortfall.fault)
        warn_of_fault(&analysis->report, analysis->process.dump);
    else if (shortfall.expected_size)
        report_warn(
            &analysis->report, "The dump is truncated: it has %" PRIu64 " of %" PRIu64 " bytes. %s",
            shortfall.size, shortfall.expected_size,
            analysis->process.dump->is_minidump
                ? "Copy it again, and check the free disk space where it was written."
                : "Raise `ulimit -c`, or ProcessSizeMax and ExternalSizeMax in coredump.conf, and "
                  "check the free disk space.");
}

static void judge_crashed_stack(Analysis *analysis)
{
    static const char *const why[] = {
        [STOP_MEMORY_MISSING] =
            "the rest of the stack is not in the dump. Use a full core if there is one",
        [STOP_NO_CALLER] = ("no caller could be verified. Supply the files that `gdbext modules` "
                            "lists as missing, or build with -fasynchronous-unwind-tables"),
        [STOP_LOOP] =
            "its frames form a loop. If the stack was overwritten, -fsanitize=address shows where",
        [STOP_FRAME_LIMIT] =
            "it has more frames than the limit. Look for a recursion in the listed frames",
    };
    const ThreadReport *crashed = crashed_thread(analysis);
    if (crashed->stack->stop != STOP_OUTERMOST) {
        analysis->report.complete = false;
        report_warn(&analysis->report, "The stack of thread %d ends early: %s.",
                    crashed->thread->tid, why[crashed->stack->stop]);
    }
    if (crashed->stack->smashed >= 0)
        report_warn(&analysis->report,
                    "Part of the stack of thread %d is overwritten, so frames may be lost. "
                    "-fsanitize=address shows the write that did it.",
                    crashed->thread->tid);
    VEC_EACH (frame, &crashed->frames) {
        bool bad_target =
            !dump_is_code(analysis->process.dump, frame->pc) && frame->trust == TRUST_CONTEXT;
        if (frame->function || frame->signal_frame || bad_target ||
            in_system_library(frame, &analysis->report.modules))
            continue;
        analysis->report.complete = false;
    }
}

static void append_list(Text *text, const Strings *items)
{
    VEC_EACH (item, items)
        text_printf(text, "%s%s", item == items->items ? "" : ", ", *item);
}

/* `nameless`: some frame in it has no name. */
static void judge_module(Analysis *analysis, const Module *module, bool is_system, bool nameless)
{
    Binary *binary = process_binary(&analysis->process, module);
    Failure failure = failure_of(&analysis->process, module);
    if (failure.place && !failure.is_guess) /* its own warning has the better advice */
        return;
    const char *where_else =
        analysis->process.session->downloads
            ? "Name a folder with --symbols, or another server in DEBUGINFOD_URLS."
            : "Name a folder with --symbols, or a server in DEBUGINFOD_URLS.";
    char hex[BUILD_ID_HEX_SIZE];
    AUTO_FREE Text identity = {0}, tried = {0}, lacking = {0};
    text_printf(&identity, "%s (%s%s)", module->name,
                binary->build_id.size ? "build ID " : "no build ID",
                build_id_hex(&binary->build_id, hex));
    append_list(&tried, &binary->tried);
    append_list(&lacking, &binary->lacking);
    const char *name = text_string(&identity), *places = tried.size ? tried.bytes : "nothing";
    bool unverifiable = !binary->match && !module->image && !module->build_id.size;
    if (unverifiable && fault_explains_losses(analysis->process.dump))
        return;
    if (unverifiable && analysis->process.dump->is_minidump)
        report_warn(&analysis->report,
                    "The minidump has no build ID for %s, so no file can be verified. If you have "
                    "the right file, pass it with --symbols or --sysroot, and link with "
                    "-Wl,--build-id. Tried: %s.",
                    module->name, places);
    else if (unverifiable && !analysis->process.dump->log)
        report_warn(&analysis->report,
                    "The dump lacks the ELF header of %s, so no file can be verified. If you have "
                    "the right file, pass it with --symbols or --sysroot, and keep bit 4 of "
                    "coredump_filter set. Tried: %s.",
                    module->name, places);
    else if (nameless && !is_system && binary_has_dwarf(binary) && !binary->debug->has_symtab)
        report_warn(&analysis->report,
                    "Some frames of %s have no name, because %s has no symbol table. Publish the "
                    "unstripped file. If this copy was downloaded, delete it too.",
                    name, binary->debug->path ?: module->name);
    else if (!binary->code && !binary->debug ? !module->is_vdso : nameless && !is_system)
        report_warn(&analysis->report, "No symbols for %s. Tried: %s. %s", name, places,
                    where_else);
    else if (!binary->code && !process_stand_in(&analysis->process, module))
        report_warn(&analysis->report,
                    "No executable file for %s, so its callers may be lost. Tried: %s. %s", name,
                    places, where_else);
    else if (!is_system && !binary_has_dwarf(binary) && !binary_go_table(binary))
        report_warn(&analysis->report,
                    "No debug information for %s, so it has no lines or inlined frames. Tried: "
                    "%s. %s",
                    name, places, where_else);
    if (lacking.size)
        report_warn(&analysis->report,
                    "Part of the debug information of %s is in files that were not found: %s. "
                    "Inlined frames may be missing; add those files to --symbols.",
                    module->name, lacking.bytes);
}

/* Whole distributions go without build IDs, so there is one warning for all the modules. */
static void judge_matches(Analysis *analysis, const uint8_t *on_a_stack, Match match)
{
    const Dump *dump = analysis->process.dump;
    AUTO_VEC Strings paths = {0};
    VEC_EACH (module, &dump->modules) {
        const Binary *binary = process_binary(&analysis->process, module);
        const ElfFile *file = binary_names_file(binary);
        if (on_a_stack[module - dump->modules.items] && binary->match == match && !module->is_vdso)
            VEC_ADD(&paths, file && file->path ? file->path : module->name);
    }
    AUTO_FREE Text list = {0};
    append_list(&list, &paths);
    if (list.size && match == MATCH_FIRST_PAGE)
        report_warn(&analysis->report,
                    "Accepted with no build ID, because the first page equals the dump's: %s. "
                    "Link with -Wl,--build-id.",
                    list.bytes);
    else if (list.size)
        report_warn(&analysis->report,
                    "Accepted because the layout fits, as the dump lacks the build ID: %s.%s",
                    list.bytes,
                    fault_explains_losses(dump) ? "" : " Keep bit 4 of coredump_filter set.");
}

/* A log's frame that has its line already, or that nobody expects one for. */
static bool needs_no_file(Analysis *analysis, const Frame *frame)
{
    const Dump *dump = analysis->process.dump;
    const Binary *binary =
        dump->log ? process_binary(&analysis->process, &dump->modules.items[frame->module - 1])
                  : NULL;
    return binary && !binary->code && !binary->debug &&
           (frame->file || frame->role == ROLE_MACHINERY ||
            in_system_library(frame, &analysis->report.modules));
}

static void judge_modules(Analysis *analysis)
{
    enum { ON_A_STACK = 1, SYSTEM = 2, NAMELESS = 4 };
    const Dump *dump = analysis->process.dump;
    AUTO_FREE uint8_t *marks = allocated(calloc(dump->modules.count + 1, 1));
    if (!marks)
        return;
    VEC_EACH (thread, &analysis->report.threads) {
        VEC_EACH (frame, &thread->frames) {
            if (!frame->module || needs_no_file(analysis, frame))
                continue;
            uint8_t *mark = &marks[frame->module - 1];
            if (!*mark)
                *mark =
                    ON_A_STACK | (in_system_library(frame, &analysis->report.modules) ? SYSTEM : 0);
            *mark |= frame->function ? 0 : NAMELESS;
        }
    }
    for (size_t i = 0; i < dump->modules.count; i++) {
        if (marks[i] && !dump->modules.items[i].is_overwritten)
            judge_module(analysis, &dump->modules.items[i], marks[i] & SYSTEM, marks[i] & NAMELESS);
    }
    judge_matches(analysis, marks, MATCH_FIRST_PAGE);
    judge_matches(analysis, marks, MATCH_LAYOUT);
}

void judge_completeness(Analysis *analysis)
{
    analysis->report.complete = true;
    bool is_explained = fault_explains_losses(analysis->process.dump);
    if (is_explained)
        analysis->report.warnings.count = 0;
    judge_dump(analysis);
    judge_overwritten(analysis);
    if (is_explained) {
        judge_modules(analysis);
        return;
    }
    if (analysis->process.dump->is_minidump && !analysis->process.dump->modules.count)
        report_warn(&analysis->report,
                    "The minidump lists no modules, as Crashpad's do for a static program. "
                    "Link it dynamically, or collect its cores.");
    judge_crashed_stack(analysis);
    judge_missing_files(analysis);
    judge_modules(analysis);
}
