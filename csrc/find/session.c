#include "find/session.h"

#include <errno.h>

void session_start(Session *session)
{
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

<<<<<<< HEAD
static uint64_t hash_text(uint64_t seed, const char *text)
{
    return hash_bytes(seed, text, text ? strlen(text) : 0);
}

/* Holds all that the search depends on, so that no dump's result depends on the dumps before it. */
static uint64_t identity_of(const Module *module, const Dump *dump)
{
    uint64_t key = hash_text(hash_text(module_variant(module), module->path), module->loader_path);
    if (dump && dump->lacks_headers && dump->executable)
        key = hash_text(hash_text(key, module->name), dump->executable->path);
    if (module->build_id.size)
        return hash_bytes(key, module->build_id.bytes, module->build_id.size);
    if (module->image || !dump)
        return hash_bytes(key, module->image, module->image_size);
    key = hash_text(hash_word(hash_word(key, (uint64_t)dump->pid), module->start), dump->folder);
    return hash_bytes(key, &dump->input.modified, sizeof dump->input.modified);
}

=======
>>>>>>> e6a8898 (Use libdw's public calls for entries, and remove the circles in elf, dwarf and find)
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
