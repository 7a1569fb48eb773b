#include "harness.h"

#include <fcntl.h>
#include <sys/mman.h>

#include "dump/open.h"
#include "io/files.h"
#include "render/json.h"
#include "render/modules.h"
#include "render/text.h"
#include "slim/slim.h"

MemoryFile memory_file(const void *bytes, size_t size)
{
    MemoryFile file = {memfd_create("input", MFD_CLOEXEC)};
    CHECK(file.fd >= 0 && write_at(file.fd, 0, bytes, size));
    snprintf(file.path, sizeof file.path, "/proc/self/fd/%d", file.fd);
    return file;
}

MemoryFile memory_pipe(const void *bytes, size_t size)
{
    int ends[2];
    CHECK(pipe2(ends, O_CLOEXEC | O_NONBLOCK) == 0 && fcntl(ends[1], F_SETPIPE_SZ, 1 << 20) > 0);
    CHECK(write(ends[1], bytes, size) >= 0 && close(ends[1]) == 0);
    MemoryFile file = {ends[0]};
    snprintf(file.path, sizeof file.path, "/proc/self/fd/%d", file.fd);
    return file;
}

void memory_file_close(MemoryFile *file)
{
    close_descriptor_at(&file->fd);
}

char *fixture_path(const char *name)
{
    char *path;
    CHECK(getenv("FUZZ_FILES") && asprintf(&path, "%s/%s", getenv("FUZZ_FILES"), name) > 0);
    return path;
}

Session fuzz_session(void)
{
    Session session = {0};
    AUTO_FREE char *root = fixture_path(".root");
    session.options.sysroot = arena_strdup(&session.arena, root);
    session.options.system_debug = session.options.downloads.cache = session.options.sysroot;
    return session;
}

Session *lasting_session(void)
{
    static Session session;
    if (!session.options.sysroot)
        session = fuzz_session();
    session_trim(&session);
    return &session;
}

bool goes_in_full(const void *input, size_t size)
{
    return hash_bytes(0, input, size) % 8 == 0 || getenv("FUZZ_IN_FULL");
}

void touch(const char *text)
{
    volatile size_t length = text ? strlen(text) : 0;
    (void)length;
}

void touch_python(const Python *python)
{
    VEC_EACH (thread, &python->threads) {
        touch(thread->name);
        touch(thread->raising.message);
        touch(thread->handling.message);
        VEC_EACH (frame, &thread->frames) {
            touch(frame->function);
            touch(frame->file);
            VEC_EACH (variable, &frame->variables)
                touch(variable->value);
        }
    }
}

bool report_on(Dump *dump, Session *session)
{
    Progress progress = {0};
    Error error = {0};
    CLEANUP(analysis_free) Analysis analysis = {0};
    ReportOptions options = {.with_environment = true, .with_variables = true};
    if (!explained(report_make(&analysis, dump, session, &options, &progress, &error), &error))
        return false;
    const Report *report = &analysis.report;
    CHECK(report->threads.count && report->fingerprint.id[0]);
    AUTO_FREE Text text = {0};
    render_report((Terminal){&text, .width = 80}, report, false, NULL);
    render_modules(&text, report);
    render_report_json(report, &text);
    for (size_t i = 0; i < text.size; i++)
        CHECK(text.bytes[i] == '\n' || (uint8_t)text.bytes[i] >= ' ');
    return true;
}

void examine(const char *path)
{
    Progress progress = {0};
    Error error = {0};
    CLEANUP(close_dump_at) Dump *dump = dump_open(path, &progress, &error);
    if (!explained(dump, &error) || dump->is_saved_report || !report_on(dump, lasting_session()) ||
        dump->log)
        return;
    if (!goes_in_full(dump->input.head, dump->input.head_size))
        return;
    CLEANUP(session_end) Session session = fuzz_session();
    CLEANUP(memory_file_close) MemoryFile output = memory_file(NULL, 0);
    if (!explained(slim_dump(dump, &session, true, output.fd, &progress, &error), &error))
        return;
    CLEANUP(close_dump_at) Dump *slim = dump_open(output.path, &progress, &error);
    if (explained(slim, &error))
        report_on(slim, lasting_session());
}
