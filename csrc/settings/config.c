#include "settings/config.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <ini.h>
#include <stdio.h>

#include "base/bom.h"
#include "io/files.h"
#include "io/paths.h"
#include "settings/environment.h"

enum { CONFIG_SIZE_MAX = 64 << 20 };
typedef enum { FUNCTIONS, FILES, MODULES, KEY_COUNT } Key;
static const char *const KEYS[] = {"functions", "files", "modules"};
static const char SPACE[] = " \t\f\v";

typedef struct {
    const char *path;
    char *rest;
    const char *line, *head; /* the current line, and inih's copy of its start */
    Noise *noise;
    Arena *arena;
    Error *error;
} Parse;

/* Whether `text` has this word, in any letter case, and then only spaces up to one of `ends`. */
static bool is_word(const char *text, const char *word, const char *ends)
{
    text += strspn(text, SPACE);
    if (strncasecmp(text, word, strlen(word)) != 0)
        return false;
    text += strlen(word);
    text += strspn(text, SPACE);
    return *ends ? *text && strchr(ends, *text) && !starts_with(text, "::") : !*text;
}

static Key key_in(const char *text, const char *ends)
{
    Key key = FUNCTIONS;
    while (key < KEY_COUNT && !is_word(text, KEYS[key], ends))
        key++;
    return key;
}

/* inih takes an indented key for part of the list above it, and cuts lines at 200 bytes. So it gets
 * each key unindented, and only a line's start: on_value takes the value from the whole line. */
static char *next_line(char *head, int size, void *context)
{
    Parse *parse = context;
    char *line = parse->rest, *end = line + strcspn(line, "\r\n");
    if (!*line)
        return NULL;
    parse->rest = end + (starts_with(end, "\r\n") ? 2 : *end != '\0');
    for (char *at = line + 1; at < end; at++)
        end = strchr("#;", *at) && strchr(SPACE, at[-1]) ? at : end;
    while (end > line && strchr(SPACE, end[-1]))
        end--;
    *end = '\0';
    char *start = line + strspn(line, SPACE);
    if ((*start == '[' && end[-1] == ']') || key_in(start, "=:") < KEY_COUNT)
        line = start;
    parse->line = line;
    parse->head = head;
    snprintf(head, (size_t)size, "%.*s\n", size - 3, line);
    return head;
}

/* Spaces separate names, except in `operator new`. Paths may hold spaces. */
static size_t entry_length(const char *entry, Key key)
{
    size_t length = strcspn(entry, key == FILES ? "," : ", \t"), word = strlen("operator");
    const char *last = entry + length - min_u64(length, word);
    if (key != FILES && starts_with(last, "operator ") && isalpha((unsigned char)last[word + 1]) &&
        (last == entry || !(isalnum((unsigned char)last[-1]) || last[-1] == '_')))
        length += 1 + strcspn(entry + length + 1, ", \t");
    return length;
}

static bool add_pattern(Parse *parse, Strings *patterns, Key key, const char *entry, size_t length)
{
    while (length && strchr(" \t\"'", entry[length - 1]))
        length--;
    size_t quotes = min_u64(strspn(entry, "\"'"), length);
    AUTO_FREE Text pattern = {0};
    text_append(&pattern, entry + quotes, length - quotes);
    const char *text = text_string(&pattern);
    if (key == FUNCTIONS && ends_with(text, "()") && !ends_with(text, "operator()"))
        text_truncate(&pattern, pattern.size - 2);
    if (key == FUNCTIONS &&
        text + strcspn(text, "(<=") < (strstr(text, "operator") ?: text + pattern.size))
        return FAIL(
            parse->error, ERROR_SETTING,
            "%s: '%s' cannot match; name functions without parameters or template arguments",
            parse->path, text);
    const char *sign = *text == '!' ? "!" : "";
    text += strlen(sign);
    text += key == FILES && starts_with(text, "./") ? 2 : 0;
    VEC_ADD(patterns, arena_printf(parse->arena, "%s%s%s", sign, text,
                                   key == FILES && ends_with(text, "/") ? "*" : ""));
    return true;
}

static int on_value(void *context, const char *section, const char *name, const char *value)
{
    Parse *parse = context;
    Patterns *patterns = is_word(section, "noise", "")    ? &parse->noise->machinery
                         : is_word(section, "shared", "") ? &parse->noise->shared
                                                          : NULL;
    Key key = key_in(name, "");
    if (parse->error->code || !*section)
        return false;
    if (!patterns)
        return FAIL(parse->error, ERROR_SETTING,
                    "%s: [%s] is not understood; use [noise] and [shared]", parse->path, section);
    if (key == KEY_COUNT)
        return FAIL(
            parse->error, ERROR_SETTING,
            "%s: [%s] has the unknown key '%s'; use functions, files or modules, and indent "
            "the further lines of a list",
            parse->path, section, name);
    Strings *list = (Strings *[]){&patterns->functions, &patterns->files, &patterns->modules}[key];
    const char *at = *value ? parse->line + (value - parse->head) : "";
    for (size_t length; *(at += strspn(at, ", \t")); at += length) {
        if (!add_pattern(parse, list, key, at, length = entry_length(at, key)))
            return false;
    }
    return true;
}

static bool read_config(const char *path, Text *content, Error *error)
{
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0 || !read_to_end(fd, CONFIG_SIZE_MAX, content))
        return FAIL(error, ERROR_SETTING, "cannot read %s: %s; %s", path, strerror(errno),
                    next_step(errno, "correct --config"));
    if (strlen(text_string(content)) < content->size)
        return FAIL(error, ERROR_SETTING,
                    "%s is not UTF-8 text; save it as UTF-8, or correct --config", path);
    return content->size <= CONFIG_SIZE_MAX ||
           FAIL(error, ERROR_SETTING, "%s is larger than %d MiB; correct --config", path,
                CONFIG_SIZE_MAX >> 20);
}

/* One that cannot be read is an error later: without its rules, bugs would get other ids. But a
 * directory that may not be entered, as after `sudo -u`, is another user's. */
static bool may_be_there(const char *path)
{
    struct stat status;
    if (lstat(path, &status) != 0)
        return errno != ENOENT && errno != ENOTDIR && errno != ENAMETOOLONG && errno != EACCES;
    return stat(path, &status) != 0 || !S_ISDIR(status.st_mode);
}

/* From the current directory up to the root of its repository. */
static const char *nearest_config(Arena *arena)
{
    char folder[PATH_MAX];
    if (!getcwd(folder, sizeof folder))
        return NULL;
    for (char *end = folder[1] ? strchr(folder, '\0') : folder; end; end = strrchr(folder, '/')) {
        *end = '\0';
        const char *config = arena_printf(arena, "%s/gdbext.ini", folder);
        if (!config || may_be_there(config))
            return config;
        if (access(arena_printf(arena, "%s/.git", folder) ?: "", F_OK) == 0)
            break;
    }
    return NULL;
}

bool load_noise(const char *path, Noise *noise, Arena *arena, Error *error)
{
    path = path && *path ? path : setting("GDBEXT_CONFIG") ?: nearest_config(arena);
    AUTO_FREE Text content = {0};
    if (!path || !read_config(path, &content, error))
        return !path;
    /* No-break spaces come with text that is pasted from a web page. */
    for (char *at = content.bytes; at && (at = strstr(at, "\xc2\xa0"));)
        at[0] = at[1] = ' ';
    *error = (Error){0};
    Parse parse = {path, (char *)skip_bom(text_string(&content)), .noise = noise, arena, error};
    int line = ini_parse_stream(next_line, &parse, on_value, &parse);
    if (line && !error->code)
        error_set(
            error, ERROR_SETTING,
            "%s: line %d is not understood; write [noise] or [shared], then lines of `key = list`",
            path, line);
    return !line;
}
