#include "report/source.h"

#include <errno.h>
#include <fcntl.h>

#include "base/bom.h"
#include "io/files.h"
#include "io/paths.h"
#include "model/stacks.h"

enum { SOURCE_SIZE_MAX = 64 << 20 };

bool depends_on_reader(const char *file)
{
    AUTO_FREE Text path = {0};
    append_normal_path(&path, file);
    text_add(&path, "/");
    const char *normal = text_string(&path);
    return *file == '/' && (starts_with(normal, "/proc/") || starts_with(normal, "/dev/fd/") ||
                            starts_with(normal, "/dev/stdin/"));
}

/* In another debuginfod client's cache: BUILD_ID/debuginfo. A store has buildid/ too. */
static bool in_download_cache(const char *path, const ModuleReport *module)
{
    const char *folder = module->build_id ? strstr(path, module->build_id) : NULL;
    const char *name = folder ? folder + strlen(module->build_id) : "";
    return (same_text(name, "/debuginfo") || same_text(name, "/executable")) &&
           !memmem(path, (size_t)(folder - path), "/buildid/", strlen("/buildid/"));
}

/* A saved report may name a path that has been built again since. */
static bool is_another_build(int fd, const ModuleReport *module)
{
    BuildId id;
    char hex[BUILD_ID_HEX_SIZE];
    return module->build_id && build_id_read(fd, &id) && id.size &&
           !same_text(build_id_hex(&id, hex), module->build_id);
}

/* A download's age says nothing, but a local build is younger than all of its sources. */
static bool unchanged_since_build(const char *file, const ModuleReport *module,
                                  const DownloadOptions *downloads)
{
    FileStamp source = stamp_at(file);
    const char *built[] = {module->files.debug, module->files.executable};
    bool any_local = false;
    for (size_t i = 0; source.inode && i < COUNT_OF(built); i++) {
        if (!built[i] || is_download(downloads, built[i]) || in_download_cache(built[i], module))
            continue;
        struct stat status;
        AUTO_CLOSE int fd = open_regular(AT_FDCWD, built[i], &status);
        if (fd < 0 || (int64_t)source.modified_ns > (int64_t)stamp_of(&status).modified_ns ||
            is_another_build(fd, module))
            return false;
        any_local = true;
    }
    return any_local;
}

static bool may_have_source(const Report *report, const Frame *frame)
{
    return frame->file && *frame->file == '/' && module_of(&report->modules, frame)->files.debug;
}

static const char *find_local_source(Report *report, const Frame *frame, const Session *session)
{
    const ModuleReport *module = module_of(&report->modules, frame);
    const char *file = frame->file;
    if (!may_have_source(report, frame))
        return NULL;
    BuildId id;
    bool has_id = module->build_id && build_id_parse(module->build_id, &id);
    VEC_EACH (store, has_id ? &session->options.folders : &(Strings){0}) {
        AUTO_FREE Text stored = {0};
        text_printf(&stored, "%s/buildid/%s/source", *store, module->build_id);
        append_normal_path(&stored, file);
        struct stat status;
        if (stat(text_string(&stored), &status) == 0 && S_ISREG(status.st_mode))
            return arena_strdup(&report->arena, stored.bytes);
    }
    bool is_current = !session->options.only_stored_sources && !depends_on_reader(file) &&
                      unchanged_since_build(file, module, &session->options.downloads);
    return is_current ? file : NULL;
}

const char *find_source(Report *report, const Frame *frame, Session *session, Progress *progress)
{
    const char *file = frame->file, *local = find_local_source(report, frame, session);
    const char *hex = module_of(&report->modules, frame)->build_id;
    BuildId id;
    if (local || !may_have_source(report, frame) || !hex || !build_id_parse(hex, &id))
        return local;
    session_use(session);
    Download *download = download_start(session->downloads, &id, ARTIFACT_SOURCE, file, NULL);
    const DownloadResult *result =
        download_wait(session->downloads, download, base_name(file), progress);
    if (!result->path && result->failure) {
        report->complete = false;
        report_warn(report, "Source is missing: cannot get %s: %s; correct that, then try again.",
                    file, result->failure);
    }
    return result->path;
}

/* NULL, with errno set, if it cannot be read. That does not fail the attempt. */
static char *read_source(const char *path)
{
    struct stat status;
    AUTO_CLOSE int fd = open_regular(AT_FDCWD, path, &status);
    AUTO_FREE Text content = {0};
    text_add(&content, "");
    return fd >= 0 &&
                   (status.st_size > SOURCE_SIZE_MAX || read_to_end(fd, SOURCE_SIZE_MAX, &content))
               ? TAKE(content.bytes)
               : NULL;
}

/* A site without its source passes more as known, so a read error must not look like absence. */
static char *read_or_fail(const char *path)
{
    char *content = read_source(path);
    if (!content && means_system_failure(errno))
        attempt_fail_errno("read", path);
    return content;
}

char *read_local_source(Report *report, const Frame *frame, const Session *session)
{
    const char *path = find_local_source(report, frame, session);
    return path ? read_or_fail(path) : NULL;
}

char *read_logged_source(const Frame *frame, const struct timespec *logged)
{
    if (!frame->file || *frame->file != '/' || depends_on_reader(frame->file))
        return NULL;
    FileStamp log = stamp_of(&(struct stat){.st_mtim = *logged});
    bool is_older = (int64_t)stamp_at(frame->file).modified_ns <= (int64_t)log.modified_ns;
    return is_older ? read_or_fail(frame->file) : NULL;
}

Excerpt find_excerpt(Report *report, Session *session, Progress *progress)
{
    const Frame *frame = guilty_frame(&report->threads.items[0].frames);
    const char *path = frame && frame->line ? find_source(report, frame, session, progress) : NULL;
    AUTO_FREE char *content = path ? read_source(path) : NULL;
    if (path && !content && !means_absent(errno)) {
        report->complete = false;
        report_warn(report, "Source is missing: cannot read %s: %s.", path, strerror(errno));
    }
    if (!content)
        return (Excerpt){0};
    Excerpt excerpt = {frame->file,
                       (uint32_t)max_u64(frame->line, CONTEXT_LINES + 1) - CONTEXT_LINES,
                       frame->line};
    const char *at = skip_bom(content);
    for (uint64_t number = 1; *at && number <= (uint64_t)frame->line + CONTEXT_LINES; number++) {
        size_t length = strcspn(at, "\r\n");
        if (number >= excerpt.first_line)
            excerpt.lines[excerpt.count++] = arena_strndup(&report->arena, at, length) ?: "";
        at += length;
        at += starts_with(at, "\r\n") ? 2 : *at != '\0';
    }
    return excerpt.first_line + excerpt.count > frame->line ? excerpt : (Excerpt){0};
}
