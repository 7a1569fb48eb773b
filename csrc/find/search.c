#include "find/search.h"

#include <errno.h>
#include <libdeflate.h>
#include <stdio.h>

#include "elf/outline.h"
#include "find/failures.h"
#include "find/headerless.h"
#include "find/match.h"
#include "find/places.h"

typedef struct {
    Binary *binary;
    const Module *module;
    Dump *dump;
    bool vouched;
    bool is_named; /* see open_candidate */
    const char *origin;
    /* While following a debuglink from a file without a build ID. */
    bool by_checksum;
    uint32_t checksum;
} Search;

static void note_tried(Binary *binary, const char *place, const char *why)
{
    const char *note = why ? arena_printf(&binary->arena, "%s (%s)", place, why)
                           : arena_strdup(&binary->arena, place);
    VEC_EACH (earlier, &binary->tried) {
        if (same_text(*earlier, note))
            return;
    }
    if (note)
        VEC_ADD(&binary->tried, note);
}

static void adopt(Binary *binary, ElfFile *file)
{
    bool better_names = binary->debug ? file->has_dwarf && !binary->debug->has_dwarf
                                      : file->has_dwarf || file->has_symtab;
    if (!better_names && (binary->code || !file->has_code)) {
        elf_file_close(file);
        return;
    }
    binary_files_changed(binary);
    if (better_names && binary->debug != binary->code)
        elf_file_close(binary->debug);
    if (better_names)
        binary->debug = file;
    if (!binary->code && file->has_code)
        binary->code = file;
}

/* Returns why the file was of no use, or NULL. */
static const char *consider(Search *search, const char *path)
{
    Binary *binary = search->binary;
    const char *why;
    CLEANUP(close_elf_file_at) ElfFile *file = open_candidate(binary, path, search->is_named, &why);
    if (!file)
        return why;
    Match match;
    if (search->by_checksum)
        match = libdeflate_crc32(0, file->bytes.bytes, file->bytes.size) == search->checksum
                    ? binary->match
                    : MATCH_NONE;
    else
        match = match_file(file, search->module, search->dump, search->vouched);
    if (!match)
        return search->module->image || search->module->build_id.size ? "another build"
                                                                      : "cannot be verified";
    if (!same_code_layout(file, binary->code))
        return "its code was rearranged by llvm-bolt";
    count_offsets_from(file, binary->fixed_start);
    if (!binary->match)
        binary->match = match;
    if (!binary->build_id.size)
        binary->build_id = file->build_id;
    if (search->origin)
        file->origin = arena_strdup(&binary->arena, search->origin);
    const char *lack = file->has_dwarf ? NULL : "no debug information";
    adopt(binary, TAKE(file));
    return lack;
}

static bool take_quietly(void *context, const char *path)
{
    Search *search = context;
    if (!binary_has_all_files(search->binary))
        consider(search, path);
    return binary_has_all_files(search->binary);
}

static bool take_and_note(void *context, const char *path)
{
    Search *search = context;
    if (!binary_has_all_files(search->binary))
        note_tried(search->binary, path, consider(search, path));
    return binary_has_all_files(search->binary);
}

/* Crashpad records a library by its soname, or else by the path that dlopen was given. */
static void try_library_folders(Search *search, const char *root)
{
    const char *name = search->module->name;
    const Module *program = search->dump->executable;
    const Arch *arch = search->dump->arch;
    offer_path(take_quietly, search, "%s/usr/lib/%s/%s", root, arch->multiarch, name);
    offer_path(take_quietly, search, "%s/lib/%s/%s", root, arch->multiarch, name);
    offer_path(take_quietly, search, "%s/usr/lib%d/%s", root, 8 * arch->word, name);
    offer_path(take_quietly, search, "%s/lib%d/%s", root, 8 * arch->word, name);
    offer_path(take_quietly, search, "%s/usr/lib/%s", root, name);
    offer_path(take_quietly, search, "%s/lib/%s", root, name);
    if (!program || !program->path)
        return;
    int length = folder_length(program->path);
    offer_path(take_quietly, search, "%s%.*s%s", root, length, program->path, name);
    offer_path(take_quietly, search, "%s%.*s../lib/%s", root, length, program->path, name);
}

static void try_recorded_paths(Search *search)
{
    const SymbolOptions *options = &search->binary->session->options;
    const Module *module = search->module;
    bool by_soname =
        search->dump && search->dump->lacks_headers && (!module->path || module->path[0] != '/');
    if (by_soname && options->sysroot)
        try_library_folders(search, options->sysroot);
    if (by_soname && options->use_recorded_paths)
        try_library_folders(search, "");
    if (!module->path)
        return;
    if (options->sysroot) {
        search->vouched = true;
        offer_path(take_and_note, search, "%s%s", options->sysroot, module->path);
        if (module->loader_path)
            offer_path(take_quietly, search, "%s%s", options->sysroot, module->loader_path);
        search->vouched = false;
    }
    if (!options->use_recorded_paths)
        return;
    if (module->path[0] != '/' && search->dump && search->dump->folder)
        offer_path(take_and_note, search, "%s/%s", search->dump->folder, module->path);
    else
        take_and_note(search, module->path);
    offer_path(take_quietly, search, "%s%s.debug", options->system_debug, module->path);
}

static void try_debuglink(Search *search)
{
    Binary *binary = search->binary;
    if (binary_has_all_files(binary) || !binary->code || !binary->code->path)
        return;
    Reader link = elf_file_content(binary->code, ".gnu_debuglink");
    const char *name = read_string(&link), *path = binary->code->path;
    search->checksum = (uint32_t)read_uint_at(&link, (link.position + 3) / 4 * 4, 4);
    if (link.failed)
        return;
    search->by_checksum = !search->module->build_id.size;
    search->is_named = true;
    int length = folder_length(path);
    offer_path(take_quietly, search, "%.*s%s", length, path, name);
    offer_path(take_quietly, search, "%.*s.debug/%s", length, path, name);
    offer_path(take_quietly, search, "%s%.*s%s", binary->session->options.system_debug, length,
               path, name);
    if (search->by_checksum && !binary_has_all_files(binary))
        offer_indexed_paths(binary->session, index_key_of_name(name), take_quietly, search);
    else if (!binary_has_all_files(binary) && binary->session->index.built)
        offer_indexed_paths(binary->session, index_key_of_wreck(name), take_quietly, search);
    search->by_checksum = search->is_named = false;
}

static void try_heaps(Search *search)
{
    const Module *module = search->module;
    Session *session = search->binary->session;
    if (binary_has_all_files(search->binary))
        return;
    search->vouched = true;
    if (module->build_id.size || module->image) {
        offer_indexed_paths(session, index_key_of_id(&module->build_id), take_quietly, search);
        search->is_named = true;
        offer_indexed_paths(session, index_key_of_wreck(module->name), take_quietly, search);
        search->is_named = false;
    } else if (search->dump) {
        offer_indexed_paths(session, index_key_of_name(module->name), take_and_note, search);
    }
    search->vouched = false;
}

/* Deletes wrong files from libdebuginfod's cache, which it would return without asking a server. */
static void evict_useless_downloads(const Binary *binary)
{
    if (!binary->session->downloads || !binary->build_id.size)
        return;
    char hex[BUILD_ID_HEX_SIZE], path[PATH_MAX];
    for (Artifact artifact = ARTIFACT_EXECUTABLE; artifact <= ARTIFACT_DEBUGINFO; artifact++) {
        snprintf(path, sizeof path, "%s/%s/%s", binary->session->options.downloads.cache,
                 build_id_hex(&binary->build_id, hex), artifact_name(artifact));
        CLEANUP(close_elf_file_at) ElfFile *file = elf_file_open(path);
        if (file ? !build_id_equal(&file->build_id, &binary->build_id) ||
                       !(artifact == ARTIFACT_DEBUGINFO ? file->has_dwarf : file->has_code)
                 : errno == ENOEXEC && !attempt_failed())
            unlink(path);
    }
}

static void search_locally(Binary *binary, const Module *module, Dump *dump)
{
    Session *session = binary->session;
    Search search = {binary, module, dump};
    if (module->is_vdso) {
        if ((binary->code = elf_file_from_memory(module->image, module->image_size)))
            binary->code->origin = "the dump";
        binary->match = module->build_id.size ? MATCH_BUILD_ID : MATCH_NONE;
        return;
    }
    if (module->is_overwritten)
        return;
    binary->fixed_start = fixed_start_of(module);
    VEC_EACH (folder, &session->options.folders)
        note_tried(binary, *folder, NULL);
    /* If the dump lacks its header, the mapped file may be data, so a non-ELF file is no damage. */
    search.is_named = module->build_id.size || module->image;
    try_recorded_paths(&search);
    search.is_named = false;
    if (!module->build_id.size)
        try_heaps(&search);
    /* A file matched by its first page or layout may have a build ID; continue the search with
     * that. */
    Module identified = *module;
    identified.build_id = binary->build_id;
    search.module = &identified;
    if (!binary_has_all_files(binary) && identified.build_id.size) {
        offer_paths_by_id(session, &identified.build_id, take_quietly, &search);
        note_tried(binary, session->options.system_debug, NULL);
    }
    try_debuglink(&search);
    if (identified.build_id.size) {
        try_heaps(&search);
        try_debuglink(&search);
    }
    if (!binary_has_all_files(binary) &&
        !offer_outlines(session, &identified.build_id, take_quietly, &search))
        evict_useless_downloads(binary);
    if (!binary_has_all_files(binary) && session->index.unopened)
        note_tried(binary, session->index.unopened,
                   "not opened; name such an archive itself with --symbols");
    if (!session->downloads && !binary->is_withheld && !binary_has_dwarf(binary))
        note_partial_download(binary);
}

/* Hashes every input of the search, so that a dump's result never depends on earlier dumps. */
static uint64_t identity_of(const Module *module, const Dump *dump)
{
    uint64_t key =
        hash_string(hash_string(module_variant(module), module->path), module->loader_path);
    if (dump && dump->lacks_headers && dump->executable)
        key = hash_string(hash_string(key, module->name), dump->executable->path);
    if (module->build_id.size)
        return hash_bytes(key, module->build_id.bytes, module->build_id.size);
    if (module->image || !dump)
        return hash_bytes(key, module->image, module->image_size);
    key = hash_string(hash_word(hash_word(key, (uint64_t)dump->pid), module->start), dump->folder);
    return hash_bytes(key, &dump->input.modified, sizeof dump->input.modified);
}

Binary *session_binary(Session *session, const Module *module, Dump *dump)
{
    session_use(session);
    uint64_t identity = identity_of(module, dump);
    Binary *binary = retention_find(&session->binaries, identity);
    if (binary && session->options.downloads.wants_whole_files &&
        (is_outline(binary->code) || is_outline(binary->debug) || is_outline(binary->shared)))
        binary = retention_find(&session->binaries, ++identity);
    if (binary)
        return binary;
    if (!(binary = binary_create(session, module)) ||
        !retention_add(&session->binaries, identity, binary))
        return NULL;
    session->has_grown = true;
    binary->is_withheld = session_withholds(session, &module->build_id);
    /* The dump holds the whole vDSO, so nothing is downloaded for it. */
    binary->code_settled = binary->debug_settled = module->is_vdso || binary->is_withheld;
    search_locally(binary, module, dump);
    if (!module->is_vdso)
        note_unlisted_files(binary);
    return binary;
}

static Download *needed_download(Binary *binary, Artifact artifact)
{
    bool needed = artifact == ARTIFACT_EXECUTABLE
                      ? !binary->code_settled && !binary->code
                      : !binary->debug_settled && !binary_has_dwarf(binary);
    return needed ? download_build(binary->session->downloads, &binary->build_id, artifact) : NULL;
}

void binary_request(Binary *binary, Artifact artifact)
{
    needed_download(binary, artifact);
}

/* Pieces are made anew when the code is published. So once a server has the code, cached pieces
 * without any are out of date. */
static void follow_new_publication(Binary *binary, Progress *progress)
{
    const Pieces *pieces = binary->debug ? binary->debug->pieces : NULL;
    if (!pieces || !pieces->is_copy || pieces->header.code_size)
        return;
    Downloads *downloads = binary->session->downloads;
    download_wait(downloads, download_build(downloads, &binary->build_id, ARTIFACT_DEBUGINFO),
                  binary->name, progress);
    if (renew_pieces(binary->debug)) {
        row_reader_free(&binary->published);
        binary->published = (RowReader){0};
    }
}

void binary_settle(Binary *binary, Artifact artifact, Progress *progress)
{
    binary->is_needed = true;
    Download *download = needed_download(binary, artifact);
    if (!download)
        return;
    const DownloadResult *result =
        download_wait(binary->session->downloads, download, binary->name, progress);
    if (progress->cancelled)
        return;
    *(artifact == ARTIFACT_EXECUTABLE ? &binary->code_settled : &binary->debug_settled) = true;
    note_download(binary, result);
    VEC_EACH (failure, &result->tried)
        note_tried(binary, *failure, NULL);
    Module module = {.build_id = binary->build_id};
    Search search = {binary, &module, .origin = result->server};
    if (artifact == ARTIFACT_EXECUTABLE && result->path)
        follow_new_publication(binary, progress);
    if (result->in_pieces)
        offer_outlines(binary->session, &binary->build_id, take_quietly, &search);
    else if (result->path)
        consider(&search, result->path);
    if (result->in_pieces && binary->debug && binary->debug->pieces &&
        binary->debug->pieces->header.debug_has_code) /* the whole file would have brought it */
        binary_settle(binary, ARTIFACT_EXECUTABLE, progress);
}
