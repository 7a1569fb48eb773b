#include "preload/handler/line.h"

#include <errno.h>
#include <poll.h>
#include <string.h>

#include "preload/handler/stderr.h"
#include "preload/handler/system.h"

enum { PATIENCE_MS = 2000, ESCAPE_SIZE = 4, LONGEST_WORD = 3072 };

int64_t parse_decimal(const char **digits)
{
    uint64_t value = 0;
    for (; **digits >= '0' && **digits <= '9'; ++*digits)
        value = value * 10 + (**digits - '0');
    return (int64_t)value;
}

void line_clear(Line *line)
{
    line->length = 0;
    line->text[0] = '\0';
}

static size_t room(const Line *line)
{
    return LINE_SIZE - 1 - line->length;
}

void line_add_bytes(Line *line, const char *bytes, size_t size)
{
    for (size_t i = 0; i < size && room(line); i++)
        line->text[line->length++] = bytes[i];
    line->text[line->length] = '\0';
}

void line_add(Line *line, const char *text)
{
    line_add_bytes(line, text, strlen(text));
}

void line_add_digits(Line *line, uint64_t value, unsigned base, unsigned least_width)
{
    char digits[20];
    size_t count = 0;
    for (; value || count < least_width; value /= base)
        digits[sizeof digits - ++count] = "0123456789abcdef"[value % base];
    line_add_bytes(line, digits + sizeof digits - count, count);
}

void line_add_number(Line *line, const char *label, int64_t value)
{
    line_add(line, label);
    line_add(line, value < 0 ? "-" : "");
    line_add_digits(line, value < 0 ? -(uint64_t)value : (uint64_t)value, 10, 1);
}

void line_add_address(Line *line, const char *label, uint64_t value)
{
    line_add(line, label);
    line_add(line, "0x");
    line_add_digits(line, value, 16, 1);
}

static void add_escaped(Line *line, const char *bytes, size_t size, char lowest, size_t spare)
{
    for (size_t i = 0; i < size && room(line) >= spare + ESCAPE_SIZE; i++) {
        uint8_t byte = bytes[i];
        if (byte >= (uint8_t)lowest && byte <= '~' && byte != '\\') {
            line_add_bytes(line, &bytes[i], 1);
        } else {
            line_add(line, "\\x");
            line_add_digits(line, byte, 16, 2);
        }
    }
}

void line_add_word(Line *line, const char *label, const char *bytes, size_t size)
{
    line_add(line, label);
    /* Leave room for the fields that follow. */
    add_escaped(line, bytes, size, '!', LINE_SIZE - LONGEST_WORD);
}

void line_add_text(Line *line, const char *bytes, size_t size)
{
    add_escaped(line, bytes, size, ' ', 0);
}

static bool wait_for_room(Printer *printer)
{
    struct pollfd target = {.fd = STDERR_FILENO, .events = POLLOUT};
    long limit[2] = {printer->patience_ms / 1000, printer->patience_ms % 1000 * 1000000};
    int64_t started = system_now_ms();
    long ready = syscall(SYS_ppoll, &target, 1, limit, NULL, 0);
    int64_t waited = system_now_ms() - started;
    printer->patience_ms -= waited < printer->patience_ms ? waited : printer->patience_ms;
    /* With RLIMIT_NOFILE at 0, the kernel will not poll at all. */
    return ready > 0 || (ready < 0 && errno == EINVAL);
}

static void print(Printer *printer, const char *bytes, size_t size)
{
    if (!printer->lost)
        printer->lost = !wait_for_room(printer) || !system_write_all(STDERR_FILENO, bytes, size);
}

void printer_open(Printer *printer, int pid)
{
    printer->pid = pid;
    printer->patience_ms = PATIENCE_MS;
    printer->lost = !stderr_is_for_messages();
    /* If standard error is closed this fails, so no later line can go to a file that reuses
     * descriptor 2. */
    print(printer, "\n", 1);
}

Line *printer_begin(Printer *printer, const char *kind)
{
    Line *line = &printer->line;
    line_clear(line);
    line_add_number(line, "gdbext/1[", printer->pid);
    line_add(line, "]: ");
    line_add(line, kind);
    return line;
}

void printer_end(Printer *printer)
{
    Line *line = &printer->line;
    line->text[line->length] = '\n';
    print(printer, line->text, line->length + 1);
}

/* strerror may lock, and load a translation. */
static const char *describe(int error)
{
    switch (error) {
    case EACCES:
    case EPERM:
        return "permission denied";
    case ENOENT:
        return "no such file or folder";
    case ENOTDIR:
        return "not a folder";
    case EROFS:
        return "read-only file system";
    case ENOSPC:
    case EDQUOT:
        return "no space left";
    case EFBIG:
        return "over the file size limit";
    case EMFILE:
    case ENFILE:
        return "no file descriptor left";
    case EAGAIN:
        return "too many processes";
    case ENOMEM:
        return "out of memory";
    default:
        return NULL;
    }
}

void printer_note(Printer *printer, const char *message, const char *subject, int error,
                  const char *advice)
{
    Line *line = printer_begin(printer, "note ");
    line_add(line, message);
    if (subject)
        line_add_text(line, subject, strlen(subject));
    if (describe(error)) {
        line_add(line, ": ");
        line_add(line, describe(error));
    } else if (error) {
        line_add_number(line, ": errno ", error);
    }
    line_add(line, "; ");
    line_add(line, advice);
    printer_end(printer);
}
