#include "find/session.h"

#include <errno.h>

#include "archive/unpacked.h"

void session_start(Session *session)
{
    const char *helper = session->options.downloads.fetcher;
    if (helper)
        session->options.disassembler = arena_printf(&session->arena, "%.*slibgdbext-capstone.so",
                                                     folder_length(helper), helper);
    if (!session->downloads)
        session->downloads = downloads_create(&session->options.downloads);
}

bool session_open_archives(Session *session, Progress *progress, Error *error)
{
    const SymbolOptions *options = &session->options;
    VEC_EACH (place, &options->folders) {
        if (!archives_add(&session->archives, *place, options->archive_cache, progress, error))
            return false;
    }
    const char *root = options->sysroot;
    if (!root || !*root)
        return true;
    struct stat status;
    return archives_add(&session->archives, root, options->archive_cache, progress, error) &&
           (archives_has(&session->archives, root) || stat(root, &status) != 0 ||
            S_ISDIR(status.st_mode) ||
            FAIL(error, ERROR_SETTING,
                 "%.200s is not a readable folder, archive, package or image; correct "
                 "--sysroot",
                 root));
}

bool session_begin_dump(Session *session, const Dump *dump, Progress *progress, Error *error)
{
    session_use(session);
    session->progress = attempt_current() ? progress : NULL;
    session_trim(session);
    /* The collector trusts a sender with dumps, but not with symbols. */
    bool has_own = dump->archive_name && session->options.use_recorded_paths;
    Unpacked *own = NULL;
    if (has_own && !unpacked_open(dump->archive_name, dump->archive_fd,
                                  session->options.archive_cache, progress, &own, error))
        return false;
    if (archives_set_own(&session->archives, own) || session->index.broken) {
        session_forget(session);
        folder_index_free(&session->index);
    }
    return true;
}

const IndexEntry *session_find_indexed(Session *session, uint64_t key, size_t *count)
{
    if (!session->index.built)
        folder_index_build(&session->index, &session->options.folders, &session->archives,
                           session->options.archive_cache, session->progress ?: &(Progress){0});
    return folder_index_find(&session->index, key, count);
}

void session_forget(Session *session)
{
    retention_drop_all(&session->binaries);
}

void session_make_room(Session *session)
{
    retention_make_room(&session->binaries);
    session->has_grown = true;
}

void session_trim(Session *session)
{
    if (session->has_grown)
        retention_make_room(&session->binaries);
    session->has_grown = false;
    session->binaries.job++;
}

void session_verify(const Session *session)
{
    retention_verify(&session->binaries);
}

static void review(void *context)
{
    Session *session = context;
    session_verify(session);
    session->progress = NULL;
    session->binaries.attempt++;
    session->options.downloads.wants_whole_files = false;
    if (!attempt_failed())
        retention_drop_failed(&session->binaries, session->downloads);
    session_trim(session);
    downloads_renew(session->downloads);
    if (attempt_failed()) {
        session_forget(session);
        downloads_destroy(TAKE(session->downloads));
        folder_index_free(&session->index);
    }
}

void session_use(Session *session)
{
    Attempt *attempt = attempt_current();
    if (!attempt || attempt->review)
        return;
    attempt->review = review;
    attempt->context = session;
    session_start(session);
    const char *forbidden = session->index.forbidden;
    if (forbidden && (access(forbidden, R_OK) == 0 || means_absent(errno)))
        folder_index_free(&session->index);
}

void session_end(Session *session)
{
    session_forget(session);
    downloads_destroy(session->downloads);
    folder_index_free(&session->index);
    archives_free(&session->archives);
    VEC_FREE(&session->options.folders);
    VEC_FREE(&session->options.withheld);
    VEC_FREE(&session->options.downloads.servers);
    arena_free(&session->arena);
    *session = (Session){0};
}

bool session_withholds(const Session *session, const BuildId *id)
{
    char hex[BUILD_ID_HEX_SIZE];
    build_id_hex(id, hex);
    VEC_EACH (withheld, &session->options.withheld) {
        if (same_text(*withheld, hex))
            return true;
    }
    return false;
}

Binary *binary_create(Session *session, const Module *module)
{
    AUTO_FREE Binary *binary = allocated(calloc(1, sizeof *binary));
    if (!binary ||
        (session->logs_usage && !(binary->usage = allocated(calloc(1, sizeof *binary->usage)))))
        return NULL;
    binary->session = session;
    binary->build_id = module->build_id;
    binary->name = arena_strdup(&binary->arena, module->name) ?: "a module";
    return TAKE(binary);
}
