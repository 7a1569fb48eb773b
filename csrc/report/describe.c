#include "report/describe.h"

#include <errno.h>
#include <stdio.h>
#include <sys/xattr.h>

#include "cause/cause.h"
#include "dump/start_up.h"
#include "find/match.h"
#include "model/stacks.h"

static const char *hex_of(const BuildId *id, Arena *arena)
{
    char hex[BUILD_ID_HEX_SIZE];
    return id->size ? arena_strdup(arena, build_id_hex(id, hex)) : NULL;
}

static const char *path_of(const ElfFile *file)
{
    return file ? file->path : NULL;
}

bool list_modules(Analysis *analysis)
{
    Report *report = &analysis->report;
    VEC_EACH (module, &analysis->process.dump->modules) {
        const Binary *binary = process_binary(&analysis->process, module);
        ModuleReport listed = {module->name,
                               module->path,
                               hex_of(&module->build_id, &report->arena),
                               module->start,
                               module->end,
                               .loader_path = module->loader_path,
                               .package = module->package,
                               .known_path = module->path ?: module->found_path ?: path_of(binary->code),
                               .known_build_id = hex_of(&binary->build_id, &report->arena)};
        if (!VEC_PUSH(&report->modules, listed))
            return false;
    }
    return true;
}

bool describe_modules(Analysis *analysis, bool with_companions)
{
    Report *report = &analysis->report;
    VEC_EACH (listed, &report->modules) {
        const Module *module =
            &analysis->process.dump->modules.items[listed - report->modules.items];
        Binary *binary = process_binary(&analysis->process, module);
        const ElfFile *names = binary_names_file(binary);
        listed->symbols = (Detail)word_index(&Detail_type, binary_symbols(binary));
        listed->source = names ? names->origin : NULL;
        listed->matched_by = binary->match;
        listed->files = (ModuleFiles){path_of(binary->code), path_of(binary->debug)};
        if (!binary_has_all_files(binary))
            listed->tried = (Paths){binary->tried.items, binary->tried.count};
        if (!with_companions)
            continue;
        listed->files.shared_debug = path_of(binary->shared);
        listed->files.patched = binary->code && has_other_headers(binary->code, module);
        listed->files.split_debug = (SplitUnitReports){
            arena_copy(&report->arena, binary->split_files.items, VEC_BYTES(&binary->split_files)),
            binary->split_files.count / 2};
    }
    return !attempt_failed();
}

Attributes systemd_attributes(int fd, Arena *arena)
{
    static const char *const names[] = {"pid",    "uid",      "gid",  "signal", "timestamp",
                                        "rlimit", "hostname", "comm", "exe"};
    const char *found[2 * COUNT_OF(names)];
    size_t count = 0;
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        char name[32], value[PATH_MAX];
        snprintf(name, sizeof name, "user.coredump.%s", names[i]);
        ssize_t size = fgetxattr(fd, name, value, sizeof value);
        if (size >= 0) {
            found[count++] = names[i];
            found[count++] = arena_strndup(arena, value, (size_t)size);
        } else if (errno == EIO || errno == ENOMEM || errno == ESTALE) {
            attempt_fail_errno("read", "the dump's attributes");
        }
    }
    return (Attributes){arena_copy(arena, found, count * sizeof *found), count};
}

static Texts *kept_texts(const Strings *strings, Arena *arena)
{
    Texts texts = {arena_copy(arena, strings->items, VEC_BYTES(strings)), strings->count};
    return arena_copy(arena, &texts, sizeof texts);
}

static void describe_crash(Analysis *analysis)
{
    Report *report = &analysis->report;
    Cause *cause = &analysis->cause;
    Signal *signal = &cause->signal;
    char name[16];
    bool was_sent = signal->has_details && signal->code <= 0 && signal->sender;
    report->crash.kind = cause->kind;
    report->crash.address = cause->has_address ? &signal->address : NULL;
    report->crash.message = cause->message;
    report->crash.sender = was_sent ? &signal->sender : NULL;
    report->crash.access = cause->access;
    report->crash.pointer = cause->pointer;
    if (signal->number) {
        report->crash.signal = arena_strdup(&report->arena, signal_name(signal->number, name));
        report->crash.thread = crashed_thread(analysis)->tid;
        crashed_thread(analysis)->crashed = true;
    }
    if (cause->kind != KIND_DEADLOCK && analysis->deciding.items[0])
        report->crash.blocker = &report->threads.items[analysis->deciding.items[0]].tid;
    VEC_EACH (index, &analysis->deadlock)
        VEC_ADD(&report->crash.deadlock, report->threads.items[*index].tid);
}

bool describe_process(Analysis *analysis, bool with_environment)
{
    Report *report = &analysis->report;
    Dump *dump = analysis->process.dump;
    report->schema = REPORT_SCHEMA;
    report->process = (ProcessReport){
        dump->pid, dump->executable ? dump->executable->path : NULL, dump->arch->name,
        .systemd = systemd_attributes(dump->input.fd, &report->arena)};
    if (with_environment) {
        AUTO_VEC Strings arguments = {0}, environment = {0};
        read_start_up(dump, &arguments, &environment);
        report->process.command_line = kept_texts(&arguments, &report->arena);
        report->process.environment = kept_texts(&environment, &report->arena);
    }
    describe_crash(analysis);
    VEC_EACH (thread, &report->threads) {
        thread->stop = thread->stack->stop;
        thread->name = *thread->thread->note.name ? thread->thread->note.name : NULL;
        if (thread->python && !derive_python_frames(thread, &report->arena))
            return false;
    }
    return !attempt_failed();
}
