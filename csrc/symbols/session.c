#include "symbols/session.h"

#include "symbols/search.h"

enum { BINARIES_KEPT = 512 };

void session_start(Session *session)
{
    session->downloads = downloads_create(&session->options.downloads);
}

void session_forget(Session *session)
{
    MAP_EACH (slot, &session->binaries)
        binary_destroy(slot->value);
    map_free(&session->binaries);
    session->count_before_job = 0;
}

void session_trim(Session *session)
{
    /* A program with a thousand libraries must not lose them all after each dump. */
    size_t count = session->binaries.count;
    session->largest_job = max_u64(session->largest_job, count - session->count_before_job);
    if (count > BINARIES_KEPT + session->largest_job)
        session_forget(session);
    session->count_before_job = session->binaries.count;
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

static uint64_t hash_text(uint64_t seed, const char *text)
{
    return hash_bytes(seed, text, text ? strlen(text) : 0);
}

/* Holds all that the search depends on, so that no dump's result depends on the dumps before it. */
static uint64_t identity_of(const Module *module, const Dump *dump)
{
    uint64_t key = hash_text(hash_text(0, module->path), module->loader_path);
    if (dump && dump->is_minidump && dump->executable)
        key = hash_text(hash_text(key, module->name), dump->executable->path);
    if (module->build_id.size)
        return hash_bytes(key, module->build_id.bytes, module->build_id.size);
    if (module->image || !dump)
        return hash_bytes(key, module->image, module->image_size);
    key = hash_text(hash_word(hash_word(key, (uint64_t)dump->pid), module->start), dump->folder);
    return hash_bytes(key, &dump->input.modified, sizeof dump->input.modified);
}

Binary *binary_create(Session *session, const Module *module)
{
    AUTO_FREE Binary *binary = calloc(1, sizeof *binary);
    if (!binary || (session->logs_usage && !(binary->usage = calloc(1, sizeof *binary->usage))))
        return NULL;
    binary->session = session;
    binary->build_id = module->build_id;
    binary->name = arena_strdup(&binary->arena, module->name) ?: "a module";
    return TAKE(binary);
}

Binary *session_binary(Session *session, const Module *module, Dump *dump)
{
    uint64_t key = identity_of(module, dump);
    Binary *binary = map_get(&session->binaries, key);
    if (binary)
        return binary;
    if (!(binary = binary_create(session, module)))
        return NULL;
    if (!map_put(&session->binaries, key, binary)) {
        binary_destroy(binary);
        return NULL;
    }
    /* The vDSO is whole in the dump, and no server is worth a wait for it. */
    binary->code_settled = binary->debug_settled = module->is_vdso;
    search_locally(binary, module, dump);
    return binary;
}

static Download *needed_download(Binary *binary, Artifact artifact)
{
    bool needed = artifact == ARTIFACT_EXECUTABLE
                      ? !binary->code_settled && !binary->code
                      : !binary->debug_settled && !(binary->debug && binary->debug->has_dwarf);
    return needed ? download_start(binary->session->downloads, &binary->build_id, artifact, NULL,
                                   file_has_build_id)
                  : NULL;
}

void binary_request(Binary *binary, Artifact artifact)
{
    needed_download(binary, artifact);
}

void binary_settle(Binary *binary, Artifact artifact, Progress *progress)
{
    Download *download = needed_download(binary, artifact);
    if (!download)
        return;
    const DownloadResult *result =
        download_wait(binary->session->downloads, download, binary->name, progress);
    if (progress->cancelled)
        return;
    *(artifact == ARTIFACT_EXECUTABLE ? &binary->code_settled : &binary->debug_settled) = true;
    adopt_download(binary, result);
}
