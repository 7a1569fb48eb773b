#include "slim/slim.h"

#include "cause/block_note.h"
#include "dump/slim_note.h"
#include "io/files.h"
#include "layout/slim_core.h"
#include "report/failures.h"
#include "report/report.h"
#include "slim/output.h"
#include "slim/stand_in_writer.h"
#include "unwind/site.h"

static bool is_system_library(const Module *module)
{
    return module && !module->is_vdso && is_system_module(module);
}

/* Crashpad names a library without its folder, and only this machine knows which that is. */
static void note_found_paths(Process *process)
{
    VEC_EACH (module, &process->dump->modules) {
        const ElfFile *file = process_binary(process, module)->code;
        if (!module->path && !module->found_path && file)
            module->found_path = arena_strdup(&process->dump->arena, file->path);
    }
}

static bool has_guesses(const Analysis *analysis)
{
    VEC_EACH (stack, &analysis->stacks) {
        VEC_EACH (frame, &stack->frames) {
            if (frame->trust == TRUST_SCAN || frame->trust == TRUST_FRAME_POINTER)
                return true;
        }
        if (stack->stop != STOP_OUTERMOST)
            return true;
    }
    return false;
}

/* A later report that has the program's files may find other frames, so look those up too. */
static void look_up_possible_frames(Process *process, const Ranges *stacks)
{
    Dump *dump = process->dump;
    uint64_t word = dump->arch->word;
    CLEANUP(unwinder_free) Unwinder unwinder = unwinder_for(process);
    CLEANUP(map_free) Map seen = {0};
    VEC_EACH (stack, stacks) {
        for (uint64_t at = stack->start / word * word; stack->end - at >= word; at += word) {
            uint64_t pc = dump_peek_code_pointer(dump, at);
            const Module *module = dump_module_at(dump, pc);
            if (module && dump_is_code(dump, pc) && !map_get(&seen, pc) &&
                map_put(&seen, pc, module) && is_system_library(module) &&
                site_at(&unwinder, pc, false)->call.transfer == CALLS)
                resolve_one(process_binary(process, module), pc - 1 - module->start,
                            process->progress);
        }
    }
}

enum { HAS_INTERPRETER_FRAME = 1, HAS_OTHER_FRAME = 2 };

/* Some libraries, such as the libffi of a Python installation, show only by their frames' roles. */
static void mark_modules(const Analysis *analysis, uint8_t *marks)
{
    const Dump *dump = analysis->process.dump;
    VEC_EACH (thread, &analysis->report.threads) {
        VEC_EACH (frame, &thread->frames) {
            const Module *module = dump_module_at(dump, frame->pc - frame->offset);
            if (!frame->module || !module || module->is_vdso || module == dump->executable)
                continue;
            marks[module - dump->modules.items] |=
                frame->role == ROLE_INTERPRETER ? HAS_INTERPRETER_FRAME : HAS_OTHER_FRAME;
        }
    }
}

static bool write_note(Analysis *analysis, bool with_environment, Text *note)
{
    Process *process = &analysis->process;
    const Dump *dump = process->dump;
    AUTO_FREE uint8_t *marks = allocated(calloc(dump->modules.count + 1, 1));
    AUTO_FREE Text *stand_ins = allocated(calloc(dump->modules.count + 1, sizeof *stand_ins));
    if (!stand_ins || !marks)
        return false;
    mark_modules(analysis, marks);
    bool ok = true;
    for (size_t i = 0; i < dump->modules.count && ok; i++) {
        const Module *module = &dump->modules.items[i];
        if (is_system_library(module) || marks[i] == HAS_INTERPRETER_FRAME)
            ok = stand_in_write(process_stand_in(process, module) ?: process->binaries[i],
                                process_binary(process, module), &stand_ins[i]);
    }
    slim_note_write(dump, stand_ins, with_environment, note);
    block_write(&analysis->report.crash.block, note);
    for (size_t i = 0; i < dump->modules.count; i++)
        free(stand_ins[i].bytes);
    return ok && !note->failed;
}

/* Never 0. */
static uint64_t hash_of_frames(const ThreadReport *thread)
{
    uint64_t hash = 0;
    VEC_EACH (frame, &thread->frames)
        hash = hash_word(hash_string(hash_string(hash, frame->function), frame->file), frame->line);
    return hash | 1;
}

static bool examine(Dump *dump, Session *session, bool with_environment, SlimMemory *memory,
                    Text *note, uint64_t *mark, Progress *progress, Error *error)
{
    CLEANUP(analysis_free) Analysis analysis = {0};
    if (!analyse(&analysis, dump, session, &(ReportOptions){0}, progress, error))
        return false;
    *mark = hash_of_frames(crashed_thread(&analysis));
    note_found_paths(&analysis.process);
    if (!slim_memory_choose(memory, &analysis, with_environment))
        return fail_memory(error);
    if (has_guesses(&analysis))
        look_up_possible_frames(&analysis.process, &memory->stacks.ranges);
    if (!read_log_finish(&memory->copied) || !write_note(&analysis, with_environment, note))
        return fail_memory(error);
    return progress->cancelled ? fail_cancelled(error)
                               : rule_out_passing_failures(&analysis, error);
}

static bool slim(Dump *dump, Session *session, SlimOptions options, int fd, uint64_t *mark,
                 Progress *progress, Error *error)
{
    CLEANUP(slim_memory_free) SlimMemory memory = {0};
    AUTO_FREE Text note = {0};
    /* Lookups made for earlier dumps must not end up in this one's stand-ins. */
    session_forget(session);
    session->logs_usage = true;
    dump->copied = &memory.copied;
    bool examined =
        examine(dump, session, options.with_environment, &memory, &note, mark, progress, error);
    dump->copied = NULL;
    session->logs_usage = false;
    session_forget(session);
    return examined && slim_output(dump, &memory, &note, &options, fd, error);
}

bool slim_dump(Dump *dump, Session *session, bool with_environment, int fd, Progress *progress,
               Error *error)
{
    return slim(dump, session, (SlimOptions){with_environment}, fd, &(uint64_t){0}, progress,
                error);
}

bool slim_for_handler(Dump *dump, Session *session, int fd, Progress *progress, Error *error)
{
    uint64_t mark;
    return slim(dump, session, (SlimOptions){.plain = true}, fd, &mark, progress, error) &&
           !attempt_failed() &&
           (write_at(fd, EI_PAD, &mark, SLIM_MARK_SIZE) ||
            FAIL(error, ERROR_SYSTEM, "the slim core cannot be written: %m; free some space"));
}
