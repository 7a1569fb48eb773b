#include "fingerprint/packages.h"

#include <fnmatch.h>
#include <string.h>

#include "base/cleanup.h"

/* These rules decide fingerprints: changing one needs a new FINGERPRINT_VERSION. */

static const char VENDOR_FOLDERS[] = "third_party third-party thirdparty 3rdparty 3rd_party "
                                     "3rd-party vendor vendored extern external externals _deps "
                                     "subprojects vcpkg_installed node_modules";

/* In a cache, the program may be one of the packages, so each counts by itself. */
static const struct {
    const char *pattern, *part; /* fnmatch is slow to say no, so the part is looked for first */
} CACHES[] = {
    {".conan/data/*/", ".conan/"},
    {"buildtrees/*/", "buildtrees/"},
    {"*cargo/registry/src/*/*/", "cargo/"},
    {"pkg/mod/*.*/*/*/", "pkg/mod/"},
    {"*cargo/git/checkouts/*/", "cargo/"},
    {"pkg/mod/*.*/*@v*/", "pkg/mod/"},
    {"*@v[0-9]*.*.*/", "@v"}, /* a Go module, with -trimpath */
};

/* Conan 2 names a package's directory by the first 5 characters of its name and a hash. */
enum { CONAN_NAME_MAX = 5, CONAN_HASH_DIGITS = 13 };

/* For `p/b/gatew0123456789abc/` or `p/gatew0123456789abc/` at `at`, the length of `gatew`. The
 * cache itself can have any name. */
static size_t conan_name_at(const char *at, const char **name)
{
    if (!starts_with(at, "p/"))
        return 0;
    *name = at + strlen(starts_with(at, "p/b/") ? "p/b/" : "p/");
    size_t length = strcspn(*name, "/"), own = length - CONAN_HASH_DIGITS;
    return length > CONAN_HASH_DIGITS && own <= CONAN_NAME_MAX && (*name)[length] &&
                   strspn(*name + own, HEX_DIGITS) == CONAN_HASH_DIGITS
               ? own
               : 0;
}

/* The length of the start of `at` that a pattern of whole directories matches, or 0. */
static size_t match_folders(const char *pattern, const char *at)
{
    char start[256];
    const char *end = at;
    for (const char *slash = pattern; end && (slash = strchr(slash, '/')); slash++)
        end = (end = strchr(end, '/')) ? end + 1 : NULL;
    if (!end || (size_t)(end - at) >= sizeof start)
        return 0;
    *(char *)mempcpy(start, at, (size_t)(end - at)) = 0;
    return fnmatch(pattern, start, FNM_PATHNAME | FNM_CASEFOLD) == 0 ? (size_t)(end - at) : 0;
}

static size_t package_at(const char *at, const bool *may_be_in)
{
    const char *name;
    size_t length = conan_name_at(at, &name);
    if (length)
        return (size_t)(name - at) + length + CONAN_HASH_DIGITS + 1;
    for (size_t i = 0; i < COUNT_OF(CACHES); i++) {
        if (may_be_in[i] && (length = match_folders(CACHES[i].pattern, at)))
            return length;
    }
    length = strcspn(at, "/");
    for (const char *word = VENDOR_FOLDERS; *word; word += strspn(word, " ")) {
        size_t size = strcspn(word, " ");
        if (size == length && strncasecmp(word, at, size) == 0)
            return length + 1;
        word += size;
    }
    return 0;
}

size_t package_length(const char *file)
{
    bool may_be_in[COUNT_OF(CACHES)];
    for (size_t i = 0; i < COUNT_OF(CACHES); i++)
        may_be_in[i] = file && strcasestr(file, CACHES[i].part);
    size_t length = 0;
    for (const char *at = file, *slash; at && (slash = strchr(at, '/')); at = slash + 1) {
        size_t found = package_at(at, may_be_in);
        if (found)
            length = (size_t)(at - file) + found;
    }
    return length;
}

bool is_in_conan_package_of(const char *file, const char *program)
{
    for (const char *at = file, *name; program && at && (at = strstr(at, "/p/")); at++) {
        size_t length = conan_name_at(at + 1, &name);
        if (length && strncmp(name, program, length) == 0 && !strstr(program, ".so"))
            return true;
    }
    return false;
}
