/* Logs, through both of their readers: as a dump, and through the filter. */
#include "harness.h"

#include "dump/crash_log.h"
#include "dump/log_excerpts.h"
#include "dump/open.h"
#include "io/codec.h"
#include "io/files.h"
#include "symbolize/filter.h"

/* For logs that name no build. */
static Session *session_with_programs(void)
{
    Session *session = lasting_session();
    if (!session->options.folders.count)
        CHECK(VEC_PUSH(&session->options.folders, fixture_path("log-programs")));
    return session;
}

static void take_note(void *context, const char *text)
{
    touch(text);
}

static bool check_excerpt(void *context, const char *bytes, size_t size)
{
    CHECK(size && !bytes[size]);
    return true;
}

/* The filter may add to a log, but must lose nothing of it. */
static void check_all_kept(const uint8_t *log, size_t size, int output)
{
    size_t written = (size_t)lseek(output, 0, SEEK_END), kept = 0;
    AUTO_FREE uint8_t *result = malloc(written + 1);
    CHECK(result && read_at(output, 0, result, written) == written);
    for (size_t i = 0; i < written && kept < size; i++)
        kept += result[i] == log[kept];
    CHECK(kept == size);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    CLEANUP(memory_file_close) MemoryFile log = memory_file(data, size);
    CLEANUP(memory_file_close) MemoryFile output = memory_file(NULL, 0);
    Session *session = session_with_programs();
    Progress progress = {0};
    Error error = {0};
    CLEANUP(close_dump_at) Dump *dump = dump_open(log.path, &progress, &error);
    if (explained(dump, &error) && !dump->is_saved_report)
        report_on(dump, session);
    if (dump && dump->crashes.count > 1) {
        crash_log_choose(dump, dump->crashes.count - 1);
        report_on(dump, session);
    }
    if (dump && dump->log)
        explained(take_log_excerpts(dump, check_excerpt, NULL, &error), &error);

    AUTO_FREE char *program = fixture_path("log-programs/plain");
    AddressSpace space = {.executable = size % 2 ? program : NULL};
    CLEANUP(placer_free) Placer placer = {session, &progress, .note = take_note};
    bool complete;
    error = (Error){0};
    if (explained(filter_log(&placer, &space, log.fd, output.fd, &complete, &error), &error) &&
        !codec_for(data, size) && !(space.executable && is_address_list((const char *)data, size)))
        check_all_kept(data, size, output.fd);
    return 0;
}
