#include "find/session.h"

#include <errno.h>

void session_start(Session *session)
{
    const char *helper = session->options.downloads.fetcher;
    if (helper)
        session->options.disassembler = arena_printf(&session->arena, "%.*slibgdbext-capstone.so",
                                                     (int)(base_name(helper) - helper), helper);
    if (!session->downloads)
        session->downloads = downloads_create(&session->options.downloads);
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
    session->binaries.attempt++;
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
    VEC_FREE(&session->options.folders);
    VEC_FREE(&session->options.downloads.servers);
    arena_free(&session->arena);
    *session = (Session){0};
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
