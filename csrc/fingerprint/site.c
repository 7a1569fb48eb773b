#include "fingerprint/site.h"

#include <ctype.h>
#include <inttypes.h>
#include <sha2.h>

#include "base/bom.h"
#include "elf/plain_name.h"
#include "fingerprint/names.h"
#include "model/stacks.h"

enum { HASH_BYTES = 4, PLACES_MAX = 4, CALLERS_MAX = 3, FIRST_LINES = 4, LINES_AROUND_MAX = 2000 };
enum { POSITIONS_MAX = 256 };

typedef struct {
    Report *report;
    const Frames *frames;
    CrashSite *site;
    bool failed;
} Describer;

static const char *keep(Describer *describer, const Text *text)
{
    const char *copy = text->size ? arena_strdup(&describer->report->arena, text->bytes) : NULL;
    describer->failed |= text->failed || (text->size && !copy);
    return copy;
}

static void keep_names(Describer *describer, Texts *list, const char **names, size_t count)
{
    if (!count)
        return;
    list->items = arena_copy(&describer->report->arena, names, count * sizeof *names);
    list->count = list->items ? count : 0;
    describer->failed |= !list->items;
}

static bool is_in_runtime(const Frames *frames)
{
    return frames->count && !is_kept(frames->items);
}

static const char *keep_hash(Describer *describer, Text *text)
{
    if (text->size) {
        char hex[SHA256_DIGEST_STRING_LENGTH];
        SHA256Data((const uint8_t *)text->bytes, text->size, hex);
        text_truncate(text, 0);
        text_append(text, hex, 2 * (size_t)HASH_BYTES);
    }
    return keep(describer, text);
}

/* One line without its spaces and comments, so that indenting or annotating it changes nothing. */
static void append_code(Text *code, const char *at)
{
    bool is_quoted = false;
    for (const char *end = strchrnul(at, '\n'); at < end; at++) {
        if (!is_quoted && starts_with(at, "//"))
            break;
        if (!is_quoted && starts_with(at, "/*")) {
            at = memmem(at, (size_t)(end - at), "*/", 2);
            if (!at++)
                break;
        } else if (!isspace((unsigned char)*at)) {
            is_quoted ^= *at == '"';
            text_append(code, at, 1);
        }
    }
}

static const char *line_above(const char *content, const char *line)
{
    const char *feed = line > content ? memrchr(content, '\n', (size_t)(line - 1 - content)) : NULL;
    return feed ? feed + 1 : line > content ? content : NULL;
}

static const char *line_below(const char *line)
{
    const char *feed = strchr(line, '\n');
    return feed ? feed + 1 : NULL;
}

/* Its code, and that of the nearest line above which has more than braces. */
static void append_with_context(Text *code, const char *content, const char *line)
{
    append_code(code, line);
    text_add(code, "\n");
    for (size_t size = code->size; (line = line_above(content, line)); text_truncate(code, size)) {
        append_code(code, line);
        if (code->failed || size + strspn(code->bytes + size, "{}") < code->size)
            break;
    }
}

/* The other lines with this code, up or down to the next `}` at the margin. */
static unsigned count_equal_lines(const char *content, const char *line, const Text *code,
                                  bool upwards)
{
    unsigned count = 0;
    bool has_context = strchr(text_string(code), '\n');
    AUTO_FREE Text other = {0};
    for (int step = 0; step < LINES_AROUND_MAX; step++) {
        line = upwards ? line_above(content, line) : line_below(line);
        if (!line || *line == '}')
            break;
        text_truncate(&other, 0);
        if (has_context)
            append_with_context(&other, content, line);
        else
            append_code(&other, line);
        count += same_text(text_string(&other), text_string(code));
    }
    return count;
}

static bool append_source_line(Text *lines, const SourceReader *sources, const Frame *frame)
{
    AUTO_FREE char *content = sources ? sources->read(sources->context, frame) : NULL;
    const char *start = content ? skip_bom(content) : NULL, *line = start;
    for (uint32_t number = 1; line && number < frame->line; number++)
        line = line_below(line);
    AUTO_FREE Text code = {0};
    if (line)
        append_code(&code, line);
    /* A function's two `abort();` go by the lines above them: a third would change numbers. */
    unsigned ordinal = 0;
    if (code.size && (count_equal_lines(start, line, &code, true) ||
                      count_equal_lines(start, line, &code, false))) {
        text_truncate(&code, 0);
        append_with_context(&code, start, line);
        ordinal = count_equal_lines(start, line, &code, true);
    }
    lines->failed |= code.failed;
    if (code.size)
        text_printf(lines, "%s\n%u\n", code.bytes, ordinal);
    return code.size != 0;
}

static bool has_function(const Frame *const *frames, size_t count, const Frame *frame)
{
    for (size_t i = 0; i < count; i++) {
        if (same_text(frames[i]->function, frame->function))
            return true;
    }
    return false;
}

static void describe_places(Describer *describer, const SourceReader *sources,
                            const Frame *const *own, size_t count, const char *separator)
{
    AUTO_FREE Text places = {0}, lines = {0}, build = {0};
    bool has_source = true, has_build = true;
    for (size_t i = 0; i < count; i++) {
        const Frame *frame = own[i];
        const ModuleReport *module = module_of(&describer->report->modules, frame);
        text_add(&places, i ? separator : "");
        if (frame->file && frame->line)
            text_printf(&places, "%s:%u", base_name(frame->file), frame->line);
        else
            text_printf(&places, "%s+0x%" PRIx64, module->name ?: "?", frame->offset);
        has_source = has_source && frame->line && append_source_line(&lines, sources, frame);
        const char *id = module->known_build_id ?: module->build_id;
        has_build = has_build && id;
        text_add(&build, id ?: "");
    }
    describer->site->at = keep(describer, &places);
    describer->site->build = has_build ? keep_hash(describer, &build) : NULL;
    describer->site->source = has_source ? keep_hash(describer, &lines) : NULL;
    describer->failed |= lines.failed;
}

/* The lines of the id's frames that the program's authors wrote: the innermost ones, and that of
 * the `user` frame. A library's lines would change with its version. */
static void describe_lines(Describer *describer, const SourceReader *sources)
{
    const Frame *own[PLACES_MAX];
    size_t count = 0;
    VEC_EACH (frame, describer->frames) {
        if (!is_own_frame(frame))
            continue;
        if (frame->role == ROLE_USER ||
            (count < PLACES_MAX - 1 && !has_function(own, count, frame)))
            own[count++] = frame;
        if (frame->role == ROLE_USER && frame->first_line && frame->line > frame->first_line)
            describer->site->distance = frame->line - frame->first_line;
        if (frame->role == ROLE_USER)
            break;
    }
    describe_places(describer, sources, own, count, " < ");
}

/* `no user "ann" in /srv/7` gives `no user in`: what is quoted, a number or a path is taken for
 * data of the run. So is the error that Rust prints after "on an `Err` value", and a struct. */
static void append_wording(Text *wording, const char *at)
{
    const char *end = strstr(at, "` value: ") ?: at + strcspn(at, "{\n");
    while (at < end) {
        const char *closing = strchr("\"'", *at) ? strchr(at + 1, *at) : NULL;
        size_t length = closing ? (size_t)(closing + 1 - at) : strcspn(at + 1, " \n\"=(") + 1;
        bool is_word = !closing && *at != ' ' && strcspn(at, "0123456789/") >= length;
        if (is_word)
            text_append(wording, at, length);
        at += *at == ' ' || (!closing && strchr("=(", *at)) ? 1 : length;
    }
}

/* The lines say little about an exception that was thrown again, or by a library, where one line
 * gives both "cannot use at() with array" and "cannot use at() with null". */
static bool needs_message(const Frames *frames)
{
    VEC_EACH (frame, frames) {
        if (strstr(name_of_work(frame) ?: "", "rethrow"))
            return true;
        if (is_kept(frame))
            return frame->role == ROLE_SHARED && !frame->never_returns;
    }
    return false;
}

/* These have no words from the run, and one line can give several: `rows[i].unwrap() / n`. */
static bool is_worded_by_rust(const char *message)
{
    return starts_with(message, "called `") || starts_with(message, "index out of bounds") ||
           starts_with(message, "attempt to ");
}

/* An old rustc gives the column of `a` in `a.unwrap()`, and a new one that of `unwrap`. The path of
 * its library, such as /rustc/90c5418/library/, tells which compiler it was. */
static void describe_column(Describer *describer)
{
    AUTO_FREE Text compiler = {0};
    VEC_EACH (frame, describer->frames) {
        const char *library = is_kept(frame) ? NULL : strstr(frame->file ?: "", "/library/");
        if (library && !compiler.size && describer->report->crash.column) {
            text_append(&compiler, frame->file, (size_t)(library - frame->file));
            describer->site->column = describer->report->crash.column;
        }
    }
    describer->site->compiler = keep_hash(describer, &compiler);
}

static void describe_message(Describer *describer)
{
    static const char sanitizer[] = "AddressSanitizer: ", attempt[] = "attempting ";
    const CrashReport *crash = &describer->report->crash;
    const char *message = crash->message ?: "", *finding = strstr(message, sanitizer);
    AUTO_FREE Text wording = {0}, name = {0};
    if (crash->kind == KIND_UNCAUGHT_EXCEPTION) {
        append_wording(&wording, strstr(message, ": ") ?: "");
        describer->site->needs_message = needs_message(describer->frames);
    } else if (crash->kind == KIND_PANIC) {
        append_wording(&wording, message);
        describer->site->needs_message = is_worded_by_rust(message);
        describe_column(describer);
    } else if (finding) {
        finding += strlen(sanitizer);
        finding += starts_with(finding, attempt) ? strlen(attempt) : 0;
        text_append(&name, finding, strcspn(finding, " :\n"));
    } else if (crash->check) {
        text_add(&name, crash->check);
    }
    describer->site->message = keep_hash(describer, &wording);
    describer->site->finding = keep(describer, &name);
}

/* One build may name `items`, another `&items[i]`; and one `rows[i]`, another `rows[...]`. */
static void append_without_indices(Text *name, const char *expression)
{
    bool is_element = *expression == '&' && ends_with(expression, "]");
    int depth = 0;
    for (const char *at = expression + is_element; *at; at++) {
        depth -= *at == ']';
        if (depth <= 0)
            text_append(name, at, 1);
        depth += *at == '[';
    }
    if (is_element && name->size >= strlen("[]"))
        text_truncate(name, name->size - strlen("[]"));
}

static void describe_pointer(Describer *describer)
{
    const CrashReport *crash = &describer->report->crash;
    const BadPointer *pointer = crash->pointer;
    CrashSite *site = describer->site;
    AUTO_FREE Text name = {0}, fault = {0};
    append_without_indices(&name, pointer && pointer->expression ? pointer->expression : "");
    site->pointer = keep(describer, &name);
    /* The address of `items[i]` is data of the run. */
    bool is_indexed = ends_with(crash->access.expression ?: "", "]");
    /* Where in its argument memcpy starts depends on the size and the processor. */
    bool is_in_library = is_in_runtime(describer->frames);
    if (crash->kind == KIND_NULL_DEREFERENCE || (pointer && !pointer->value))
        text_add(&fault, "null");
    else if ((crash->kind == KIND_BAD_ACCESS && !same_text(crash->message, UNKNOWN_ACCESS)) ||
             (crash->kind == KIND_BAD_CALL && pointer))
        text_add(&fault, "wild");
    if (crash->kind == KIND_NULL_DEREFERENCE && crash->address && !is_in_library && !is_indexed)
        text_printf(&fault, "+0x%" PRIx64, *crash->address);
    site->fault = keep(describer, &fault);
}

/* `abort()` and `assert(ok)` do not say what was wrong, as `assert(amount > 0)` does. */
static bool stops_without_reason(const CrashReport *crash)
{
    if (crash->kind != KIND_ASSERTION)
        return (crash->kind == KIND_ABORT || crash->kind == KIND_TRAP) && !crash->message;
    const char *at = strchr(crash->message ?: "", '`') ?: "`";
    for (at++; isalnum((unsigned char)*at) || *at == '_';)
        at++;
    return *at == '\'';
}

/* A function that stops so in its first lines, like `must(ok)`, checks what its caller gave it. So
 * does one that writes to a constant address, as in `*(char *)-1 = 0`. */
static bool fails_for_caller(const Describer *describer)
{
    const CrashReport *crash = &describer->report->crash;
    if (crash->access.is_constant && crash->access.type == ACCESS_WRITE)
        return true;
    if (!stops_without_reason(crash))
        return false;
    VEC_EACH (frame, describer->frames) {
        if (is_kept(frame))
            return frame->role == ROLE_USER && frame->first_line &&
                   frame->line - frame->first_line <= FIRST_LINES;
    }
    return false;
}

/* Those beyond the id's frames. `passed` counts the ones that the bad pointer came through. */
static void describe_callers(Describer *describer)
{
    const BadPointer *pointer = describer->report->crash.pointer;
    CrashSite *site = describer->site;
    const char *names[CALLERS_MAX];
    size_t count = 0;
    const Frame *callee = NULL;
    bool is_beyond_id = false, is_below_names = pointer && pointer->function;
    VEC_EACH (frame, describer->frames) {
        if (!is_kept(frame))
            continue;
        if (is_beyond_id && (!frame->function || count == CALLERS_MAX))
            break;
        if (is_beyond_id && !same_text(frame->function, callee->function)) {
            AUTO_FREE Text name = {0};
            plain_name(frame->function, &name);
            names[count++] = keep(describer, &name) ?: "";
            bool has_passed = pointer && !pointer->bad_index &&
                              (callee->physical < pointer->made_in ||
                               (pointer->is_parameter && callee->inlined &&
                                same_text(callee->function, pointer->function)) ||
                               (is_below_names && callee->inlined));
            site->passed = has_passed ? (uint32_t)count : site->passed;
        }
        is_below_names = is_below_names && !same_text(frame->function, pointer->function);
        is_beyond_id |= frame->role == ROLE_USER;
        callee = frame;
    }
    if (count && fails_for_caller(describer))
        site->passed = 1;
    keep_names(describer, &site->callers, names, count);
}

/* The innermost frame of the program's own code in a thread or a task. */
typedef struct {
    const Frame *frame;
    bool is_blocked; /* otherwise its line is only where it happened to be */
} Position;
typedef VEC(Position) Positions;

/* By its frames, since minidumps and logs have no waits. An interpreter on top is running. */
static bool seems_blocked(const ThreadReport *thread)
{
    return is_in_runtime(&thread->frames) && thread->frames.items[0].role != ROLE_INTERPRETER;
}

static void add_position(Describer *describer, Positions *positions, const Frames *frames,
                         bool is_blocked)
{
    VEC_EACH (frame, frames) {
        if (frame->role == ROLE_USER && is_own_frame(frame)) {
            describer->failed |= !VEC_PUSH(positions, (Position){frame, is_blocked});
            return;
        }
    }
}

static int by_place(const void *a, const void *b)
{
    const Frame *one = ((const Position *)a)->frame, *other = ((const Position *)b)->frame;
    uint64_t first = one->line ?: one->offset, second = other->line ?: other->offset;
    return strcmp(one->function ?: "", other->function ?: "")
               ?: strcmp(one->file ?: "", other->file ?: "") ?: (first > second) - (first < second);
}

static void describe_functions(Describer *describer, const Positions *positions)
{
    const char *names[POSITIONS_MAX], *previous = NULL;
    size_t count = 0;
    VEC_EACH (each, positions) {
        const char *function = each->frame->function;
        if (!function || same_text(function, previous) || count == POSITIONS_MAX)
            continue;
        AUTO_FREE Text name = {0};
        if (is_guest(each->frame))
            text_add(&name, function);
        else
            plain_name(function, &name);
        names[count++] = keep(describer, &name) ?: "";
        previous = function;
    }
    keep_names(describer, &describer->site->functions, names, count);
}

/* A thread that waits for a condition, a channel or a future does not show who should wake it. So
 * two hangs are the same only if all threads and tasks are in the same places. */
static void describe_hang(Describer *describer, const SourceReader *sources)
{
    const Report *report = describer->report;
    AUTO_VEC Positions positions = {0};
    bool has_goroutines = false, is_waiting = false;
    VEC_EACH (task, &report->tasks) {
        has_goroutines |= task->language == LANGUAGE_GO;
        is_waiting |= task->blamed;
        add_position(describer, &positions, &task->frames, same_text(task->state, "waiting"));
    }
    int deciding = report->crash.blocker ? *report->crash.blocker : report->threads.items[0].tid;
    VEC_EACH (thread, &report->threads) {
        is_waiting |= thread->tid == deciding && seems_blocked(thread);
        if (!has_goroutines)
            add_position(describer, &positions, &thread->frames, seems_blocked(thread));
    }
    if (!is_waiting || !positions.count)
        return;
    qsort(positions.items, positions.count, sizeof(Position), by_place);
    describe_functions(describer, &positions);
    const Frame *blocked[POSITIONS_MAX];
    const Position *previous = NULL;
    size_t count = 0;
    VEC_EACH (each, &positions) {
        if (each->is_blocked && count < POSITIONS_MAX && (!previous || by_place(each, previous))) {
            blocked[count++] = each->frame;
            previous = each;
        }
    }
    describe_places(describer, sources, blocked, count, ", ");
}

/* For these the id says all, or the line is only where the thread happened to be. */
static bool has_one_site(const CrashReport *crash)
{
    Kind kind = crash->kind;
    return kind == KIND_STACK_OVERFLOW || kind == KIND_STACK_SMASHED || kind > KIND_SNAPSHOT ||
           (is_hang(kind) && (crash->deadlock.count || crash->system_call));
}

bool site_compute(Report *report, const SourceReader *sources)
{
    CrashSite *site = arena_copy(&report->arena, &(CrashSite){0}, sizeof *site);
    report->fingerprint.site = site;
    if (!site || !report->threads.count || has_one_site(&report->crash))
        return site != NULL;
    Describer describer = {report, &report->threads.items[0].frames, site};
    if (is_hang(report->crash.kind)) {
        describe_hang(&describer, sources);
    } else {
        describe_lines(&describer, sources);
        describe_message(&describer);
        describe_pointer(&describer);
        describe_callers(&describer);
    }
    return !describer.failed;
}
