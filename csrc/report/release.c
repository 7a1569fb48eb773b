#include "report/release.h"

#include <fcntl.h>
#include <stdio.h>

#include "base/bom.h"
#include "io/files.h"
#include "model/stacks.h"

/* A store keeps a build's releases as one of its source files, so that any debuginfod client can
 * fetch them. Each line is a name, a tab and a commit; the first release comes first. */
#define RELEASES_SOURCE "/.gdbext-releases"
enum { LIST_SIZE_MAX = 1 << 20 };

typedef VEC(Release) Releases;

/* False if there is no such file. */
static bool read_list(const char *path, Arena *arena, Releases *releases)
{
    struct stat status;
    AUTO_CLOSE int fd = open_regular(AT_FDCWD, path, &status);
    if (fd < 0) {
        note_open_failure(path);
        return false;
    }
    AUTO_FREE Text content = {0};
    if (!read_to_end(fd, LIST_SIZE_MAX, &content))
        attempt_fail_errno("read", path);
    char *rest = arena_strdup(arena, skip_bom(text_string(&content)));
    for (char *line; (line = strsep(&rest, "\r\n")) && rest;) {
        const char *name = strsep(&line, "\t"), *commit = strsep(&line, "\t");
        if (*name)
            VEC_ADD(releases, (Release){name, commit && *commit ? commit : NULL});
    }
    return true;
}

static const ElfFile *downloaded_file(const Binary *binary)
{
    const ElfFile *file = binary->debug ?: binary->code;
    return file && file->path && is_download(&binary->session->options.downloads, file->path)
               ? file
               : NULL;
}

static Binary *binary_at(const Analysis *analysis, size_t index)
{
    return process_binary(&analysis->process, &analysis->process.dump->modules.items[index]);
}

/* Where a server's answer is kept; an empty file means that it has no list. False for a build that
 * did not come from a server. libdebuginfod also cleans names that start with "source" away. */
static bool kept_path(const Binary *binary, char path[PATH_MAX])
{
    char hex[BUILD_ID_HEX_SIZE];
    return downloaded_file(binary) && snprintf(path, PATH_MAX, "%s/%s/source-releases",
                                               binary->session->options.downloads.cache,
                                               build_id_hex(&binary->build_id, hex)) < PATH_MAX;
}

/* NULL if there is no need to ask: servers are asked once, or again to `refresh`. */
static Download *request_list(const Binary *binary, bool refresh)
{
    char path[PATH_MAX];
    if (binary->releases_settled || !kept_path(binary, path) || (!refresh && stamp_at(path).inode))
        return NULL;
    return download_start(binary->session->downloads, &binary->build_id, ARTIFACT_SOURCE,
                          RELEASES_SOURCE, NULL);
}

static void download_list(Analysis *analysis, Binary *binary, bool refresh)
{
    char path[PATH_MAX];
    Download *download = request_list(binary, refresh);
    const DownloadResult *result = download_wait(binary->session->downloads, download, binary->name,
                                                 analysis->process.progress);
    if (!download || analysis->process.progress->cancelled || attempt_failed() ||
        !kept_path(binary, path))
        return;
    if (!result->path && result->failure) {
        report_warn(&analysis->report,
                    "The release may be missing: cannot get the release of %s: %s.", binary->name,
                    result->failure);
        return;
    }
    binary->releases_settled = true;
    /* Moved, so that libdebuginfod does not answer the next request from its cache. If this fails,
     * the next report asks again. */
    if (result->path)
        (void)rename(result->path, path);
    else
        (void)mknod(path, S_IFREG | S_IRUSR | S_IWUSR, 0);
}

static void list_releases(Analysis *analysis, size_t index, Releases *releases)
{
    const ModuleReport *module = &analysis->report.modules.items[index];
    const char *hex = module->build_id ?: module->known_build_id;
    char path[PATH_MAX];
    if (!hex || binary_at(analysis, index)->is_withheld)
        return;
    VEC_EACH (folder, &analysis->process.session->options.folders) {
        snprintf(path, sizeof path, "%s/buildid/%s/source" RELEASES_SOURCE, *folder, hex);
        if (read_list(path, &analysis->report.arena, releases))
            return;
    }
    if (kept_path(binary_at(analysis, index), path))
        read_list(path, &analysis->report.arena, releases);
}

/* A library that shares no release with the program is another product's, and says nothing. */
static void keep_common(Releases *releases, const Releases *others)
{
    CLEANUP(map_free) Map names = {0};
    VEC_EACH (other, others)
        map_add(&names, hash_string(0, other->name), other);
    size_t kept = 0;
    VEC_EACH (release, releases) {
        if (map_get(&names, hash_string(0, release->name)))
            releases->items[kept++] = *release;
    }
    releases->count = kept ?: releases->count;
}

/* The program, then each module of the crashed thread's own code, from the innermost. */
static void list_own_modules(const Analysis *analysis, Addresses *indices)
{
    const Dump *dump = analysis->process.dump;
    CLEANUP(map_free) Map seen = {0};
    if (dump->executable)
        VEC_ADD(indices, (uint64_t)(dump->executable - dump->modules.items));
    VEC_EACH (frame, &analysis->report.threads.items[0].frames) {
        if (frame->role == ROLE_USER && frame->module && frame->module <= dump->modules.count &&
            &dump->modules.items[frame->module - 1] != dump->executable &&
            map_add_new(&seen, frame->module))
            VEC_ADD(indices, frame->module - 1);
    }
}

void find_release(Analysis *analysis)
{
    AUTO_VEC Addresses own = {0};
    AUTO_VEC Releases releases = {0};
    list_own_modules(analysis, &own);
    /* A library that is new to this machine may be of a release that the program's list lacks. */
    bool has_new_build = false;
    VEC_EACH (index, &own) {
        const ElfFile *file = downloaded_file(binary_at(analysis, *index));
        has_new_build |= file && !same_text(file->origin, file->path);
    }
    VEC_EACH (index, &own)
        request_list(binary_at(analysis, *index), has_new_build);
    VEC_EACH (index, &own) {
        download_list(analysis, binary_at(analysis, *index), has_new_build);
        if (!releases.count)
            list_releases(analysis, *index, &releases);
    }
    /* If 1.0 and 1.1 have the same program, a library that only 1.1 has decides. */
    for (size_t i = 0; releases.count > 1 && i < analysis->process.dump->modules.count; i++) {
        AUTO_VEC Releases others = {0};
        list_releases(analysis, i, &others);
        keep_common(&releases, &others);
    }
    if (releases.count)
        analysis->report.release = releases.items[0];
}
