#include "settings/environment.h"

#include <errno.h>
#include <pwd.h>

#include "io/files.h"
#include "io/paths.h"

static const char SPACE[] = " \t\r\n";

const char *setting(const char *variable)
{
    const char *value = getenv(variable);
    return value && *value ? value : NULL;
}

/* With the home directory for a leading `~`; NULL if there is none, as for a container's user. */
static const char *expanded(const char *path, Arena *arena)
{
    if (!starts_with(path, "~/"))
        return path;
    const struct passwd *user = getenv("HOME") ? NULL : getpwuid(getuid());
    const char *home = user ? user->pw_dir : getenv("HOME");
    return home ? arena_printf(arena, "%s%s", home, path + 1) : NULL;
}

static const char *folder_of_caches(Arena *arena, Error *error)
{
    const char *folder = expanded(setting("XDG_CACHE_HOME") ?: "~/.cache", arena);
    if (folder)
        return folder;
    folder =
        arena_printf(arena, "%s/gdbext-cache-%u", setting("TMPDIR") ?: "/tmp", geteuid()) ?: "";
    struct stat status;
    if (mkdir(folder, 0700) != 0 && errno != EEXIST)
        return "/dev/null"; /* as with a read-only home, nothing is kept */
    if (lstat(folder, &status) == 0 && status.st_uid == geteuid() && !(status.st_mode & 077))
        return folder;
    error_set(error, ERROR_SETTING, "%s is not private to this user; set HOME", folder);
    return NULL;
}

bool find_caches(Arena *arena, const char **own, const char **downloads, Error *error)
{
    const char *caches = folder_of_caches(arena, error);
    if (!caches)
        return false;
    const char *older = expanded("~/.debuginfod_client_cache/", arena);
    const char *path = setting("DEBUGINFOD_CACHE_PATH");
    if (!path)
        path = older && access(older, F_OK) == 0
                   ? older
                   : arena_printf(arena, "%s/debuginfod_client", caches);
    *own = arena_printf(arena, "%s/gdbext", caches);
    *downloads = path ? absolute_path(path, arena) ?: path : NULL;
    return (*own && *downloads) || fail_memory(error);
}

const char *archive_cache_in(const char *own, Arena *arena)
{
    return absolute_path(arena_printf(arena, "%s/archives", own) ?: own, arena);
}

bool find_token(const char *url, Arena *arena, const char **token, Error *error)
{
    char *words = arena_strdup(arena, getenv("GDBEXT_READ_TOKENS") ?: "");
    size_t longest = 0;
    *token = NULL;
    for (char *prefix; words && (prefix = strsep(&words, SPACE));) {
        char *equals = strchr(prefix, '=');
        if (!*prefix)
            continue;
        if (!equals || !equals[1] || !memmem(prefix, (size_t)(equals - prefix), "://", 3))
            return FAIL(error, ERROR_SETTING,
                        "GDBEXT_READ_TOKENS must be URL=TOKEN pairs, separated by spaces");
        size_t length = (size_t)(equals - prefix);
        while (prefix[length - 1] == '/')
            length--;
        /* https://a.example must not match https://a.example.org, nor /team match /team/../x. */
        if (length >= longest && strncmp(url, prefix, length) == 0 && strchr("/", url[length]) &&
            !strstr(url, "/../") && !ends_with(url, "/..")) {
            longest = length;
            *token = equals + 1;
        }
    }
    return true;
}

bool find_servers(Arena *arena, DownloadOptions *options, Error *error)
{
    char *words = arena_strdup(arena, getenv("DEBUGINFOD_URLS") ?: "");
    const char *policy = NULL;
    for (char *word; words && (word = strsep(&words, SPACE));) {
        /* libdebuginfod's signature policy applies to the URLs that follow it. */
        if (starts_with(word, "ima:"))
            policy = word;
        if (!*word || word == policy)
            continue;
        Server server = {policy ? arena_printf(arena, "%s %s", policy, word) : word};
        if (!find_token(word, arena, &server.token, error))
            return false;
        if (!server.url || !VEC_PUSH(&options->servers, server))
            return fail_memory(error);
    }
    return true;
}

static const char *existing(const char *path, const char *option, Arena *arena, Error *error)
{
    const char *absolute = access(path, F_OK) == 0 ? absolute_path(path, arena) : NULL;
    if (!absolute && (starts_with(path, "http://") || starts_with(path, "https://")))
        error_set(error, ERROR_SETTING, "%s takes no URL; name a server in DEBUGINFOD_URLS",
                  option);
    else if (!absolute)
        error_set(error, ERROR_SETTING, "%s does not exist; correct %s or leave it out", path,
                  option);
    return absolute;
}

bool session_configure(Session *session, const SymbolPlaces *places, Error *error)
{
    Arena *arena = &session->arena;
    SymbolOptions *options = &session->options;
    *options = (SymbolOptions){.system_debug = "/usr/lib/debug", .use_recorded_paths = true};
    VEC_EACH (given, &places->symbols) {
        const char *folder = existing(*given, "--symbols or --exe", arena, error);
        if (!folder)
            return false;
        VEC_ADD(&options->folders, folder);
    }
    if (places->sysroot && *places->sysroot) {
        const char *root = existing(places->sysroot, "--sysroot", arena, error);
        if (!root)
            return false;
        options->sysroot = same_text(root, "/") ? "" : root;
    }
    const char *cache;
    if (!find_caches(arena, &cache, &options->downloads.cache, error))
        return false;
    options->address_cache = arena_printf(arena, "%s/addresses", cache);
    options->archive_cache = archive_cache_in(cache, arena);
    return places->offline || find_servers(arena, &options->downloads, error);
}
