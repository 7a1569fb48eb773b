#include "log/line.h"

#include <ctype.h>
#include <signal.h>

#include "arch/arch.h"
#include "base/map.h"
#include "base/text.h"

static int digit_value(char c)
{
    if (c >= '0' && c <= '9')
        return c - '0';
    return (c | 0x20) >= 'a' && (c | 0x20) <= 'f' ? (c | 0x20) - 'a' + 10 : -1;
}

const char *line_start(const char *first, const char *at)
{
    /* In short steps, since a log has mostly none of one kind of break. */
    enum { STEP = 256 };
    for (size_t size; (size = min_u64((size_t)(at - first), STEP));) {
        at -= size;
        const char *feed = memrchr(at, '\n', size), *from = feed ?: at;
        const char *found = memrchr(from, '\r', (size_t)(at + size - from)) ?: feed;
        if (found)
            return found + 1;
    }
    return first;
}

const char *line_after(const char *at, const char *end)
{
    while (at < end && *at != '\n' && *at != '\r')
        at++;
    while (at < end && *at == '\r')
        at++;
    return at + (at < end && *at == '\n');
}

const char *before_line_break(const char *start, const char *end)
{
    while (end > start && (end[-1] == '\n' || end[-1] == '\r'))
        end--;
    return end;
}

/* Moves past one character, and undoes what a web page or an XML report has made of it. */
static char take_character(const char **at, const char *end)
{
    static const struct {
        const char *text;
        char character;
    } replaced[] = {{"\xc2\xa0", ' '}, {"&nbsp;", ' '}, {"&lt;", '<'},    {"&gt;", '>'},
                    {"&amp;", '&'},    {"&quot;", '"'}, {"&apos;", '\''}, {"&#39;", '\''}};
    for (size_t i = 0; (**at == '&' || **at == '\xc2') && i < COUNT_OF(replaced); i++) {
        size_t size = strlen(replaced[i].text);
        if ((size_t)(end - *at) >= size && !memcmp(*at, replaced[i].text, size)) {
            *at += size;
            return replaced[i].character;
        }
    }
    return *(*at)++;
}

/* Markdown's fences and JUnit's tags may share a line with the first or last line of a log. */
static void drop_enclosure(char *text)
{
    const char *start = after(text, "<![CDATA[") ?: after(text, "<system-out>") ?: after(text, "<system-err>");
    if (!start && starts_with(text, "```") && strpbrk(text, " :"))
        start = text + strlen("```");
    if (start)
        memmove(text, start, strlen(start) + 1);
    char *end = strstr(text, "]]></") ?: strstr(text, "</system-");
    if (!end && ends_with(text, "```"))
        end = strchr(text, '\0') - strlen("```");
    if (end)
        *end = '\0';
}

void line_clean(Line *line, const char *raw, size_t size)
{
    line->raw = raw;
    line->raw_size = size;
    const char *end = before_line_break(raw, raw + size);
    line->text_end = (size_t)(end - raw);
    char *out = line->text;
    enum { PLAIN, ESCAPED, IN_SEQUENCE } state = PLAIN;
    for (const char *at = raw; at < end;) {
        char c = take_character(&at, end);
        if (state == IN_SEQUENCE)
            state = c >= '@' ? PLAIN : IN_SEQUENCE;
        else if (state == ESCAPED)
            state = c == '[' || c == '(' ? IN_SEQUENCE : PLAIN;
        else if (c == '\x1b')
            state = ESCAPED;
        else if (c == '\t')
            *out++ = ' ';
        else if ((unsigned char)c >= ' ')
            *out++ = c;
    }
    *out = '\0';
    /* The mark may also be in a prefix, but there no address comes before it. */
    char *address = strstr(line->text, "0x") ?: strstr(line->text, " ip");
    char *answer = address ? strstr(address, ANSWER_MARK) : NULL;
    line->answered = answer != NULL;
    if (answer)
        *answer = '\0';
    if (strpbrk(line->text, "<`"))
        drop_enclosure(line->text);
    for (out = strchr(line->text, '\0'); out > line->text && out[-1] == ' ';)
        out--;
    *out = '\0';
}

uint64_t line_writer(const Line *line, const char *body)
{
    const char *text = line->text;
    uint64_t pid;
    for (const char *at = text; (at = memchr(at, '[', (size_t)(body - at)));) {
        at++;
        if (take_decimal(&at, &pid) && starts_with(at, "]:") && at < body) /* syslog */
            return pid;
        if (take_word(&at, " ") && take_decimal(&at, &pid) && starts_with(at, " ] ") && at < body)
            return pid; /* ClickHouse's thread */
        if (at > body)
            break;
    }
    size_t length = strcspn(text, " :|");
    const char *bar = skip_spaces(text + length); /* docker compose */
    return isalpha((unsigned char)*text) && *bar == '|' && bar < body ? hash_bytes(0, text, length)
                                                                      : 0;
}

bool is_build_step(const char *at)
{
    uint64_t number;
    return take_word(&at, "#") && take_decimal(&at, &number) && take_word(&at, " ") &&
           take_decimal(&at, &number) && take_word(&at, ".") && take_decimal(&at, &number) &&
           (!*at || *at == ' ');
}

bool take_word(const char **at, const char *word)
{
    bool found = starts_with(*at, word);
    *at += found ? strlen(word) : 0;
    return found;
}

static bool take_digits(const char **at, const char *from, int base, int most, uint64_t *value)
{
    uint64_t number = 0;
    int count = 0;
    for (int digit; (digit = digit_value(from[count])) >= 0 && digit < base; count++) {
        if (count == most)
            return false;
        number = number * (uint64_t)base + (uint64_t)digit;
    }
    if (count) {
        *value = number;
        *at = from + count;
    }
    return count > 0;
}

bool take_hex(const char **at, uint64_t *value)
{
    const char *from = *at;
    return take_digits(at, from + (from[0] == '0' && (from[1] | 0x20) == 'x' ? 2 : 0), 16, 16,
                       value);
}

bool take_decimal(const char **at, uint64_t *value)
{
    return take_digits(at, *at, 10, 19, value);
}

const BuildId *take_build_id(const char **at, Arena *arena)
{
    char hex[BUILD_ID_HEX_SIZE] = "";
    size_t length = strspn(*at, HEX_DIGITS "ABCDEF");
    BuildId id;
    if (length >= sizeof hex || !build_id_parse(memcpy(hex, *at, length), &id))
        return NULL;
    *at += length;
    return arena_copy(arena, &id, sizeof id);
}

const char *skip_spaces(const char *at)
{
    return at + strspn(at, " ");
}

const char *after(const char *text, const char *word)
{
    const char *found = strstr(text, word);
    return found ? found + strlen(word) : NULL;
}

bool hex_after(const char *text, const char *word, uint64_t *value)
{
    const char *at = after(text, word);
    return at && take_hex(&at, value);
}

bool int_after(const char *text, const char *word, int *value)
{
    const char *at = after(text, word);
    bool negative = at && take_word(&at, "-");
    uint64_t number;
    if (!at || !take_decimal(&at, &number) || number > INT32_MAX)
        return false;
    *value = negative ? -(int)number : (int)number;
    return true;
}

int signal_named(const char *text)
{
    static const struct {
        const char *name;
        int number;
    } signals[] = {{"SEGV", SIGSEGV}, {"ABRT", SIGABRT}, {"BUS", SIGBUS},  {"ILL", SIGILL},
                   {"FPE", SIGFPE},   {"TRAP", SIGTRAP}, {"TERM", SIGTERM}};
    for (size_t i = 0; i < COUNT_OF(signals); i++) {
        const char *at = text;
        if (take_word(&at, signals[i].name) && !isalnum((unsigned char)*at))
            return signals[i].number;
    }
    return 0;
}

int fatal_or_zero(int number)
{
    return is_fault_signal(number) || number == SIGABRT || number == SIGSYS ? number : 0;
}

const char *read_module_suffix(const char *start, const char *end, LogFrame *frame, Arena *arena)
{
    const char *plus = memrchr(start, '+', (size_t)(end - start)), *at = plus;
    uint64_t offset;
    if (!plus || !take_word(&at, "+0x") || !take_hex(&at, &offset) || *at != ')' || at + 1 != end)
        return NULL;
    const char *open = plus;
    for (int depth = 1; depth; depth += (*open == ')') - (*open == '(')) {
        if (open == start)
            return NULL;
        open--;
    }
    frame->module = arena_strndup(arena, open + 1, (size_t)(plus - open - 1));
    frame->offset = offset;
    frame->base = frame->module ? FROM_LINK_ZERO : FROM_NOWHERE;
    return open;
}
