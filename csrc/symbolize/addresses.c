#include "symbolize/addresses.h"

#include "base/bom.h"
#include "find/failures.h"
#include "log/line.h"
#include "symbolize/annotation.h"
#include "symbolize/candidates.h"

enum { OUTPUT_PIECE = 128 << 10 };

void describe_lack(const Binary *binary, Text *text)
{
    char hex[BUILD_ID_HEX_SIZE];
    text_printf(text, "No %s for %s", binary->debug ? "debug information" : "symbols",
                binary->name);
    if (binary->build_id.size)
        text_printf(text, " (build ID %s)", build_id_hex(&binary->build_id, hex));
    VEC_EACH (place, &binary->tried)
        text_printf(text, "%s%s", place == binary->tried.items ? ". Tried: " : ", ", *place);
    text_add(text, ". Name a folder with --symbols, or a server in DEBUGINFOD_URLS.");
}

bool tell_of_failure(Placer *placer, const Binary *binary)
{
    Failure failure = binary ? binary_failure(binary, false) : (Failure){0};
    if (!failure.place ||
        (failure.is_guess && binary->code && is_system_library(binary->code->path ?: "")))
        return false;
    AUTO_FREE Text text = {0};
    describe_failure(binary, failure, &text);
    placer_note(placer, "%s", text_string(&text));
    return true;
}

bool locate_addresses(Session *session, const AddressSpace *space, Lookup *lookups, size_t count,
                      Progress *progress, Error *error)
{
    bool by_id = space->build_id.size;
    session_use(session);
    session_verify(session); /* or the rest of a list would be looked up in another program */
    Binary *binary =
        by_id ? session_binary(session,
                               &(Module){.name = "the module", .build_id = space->build_id}, NULL)
              : binary_at_path(session, space->executable);
    if (!binary)
        return by_id ? fail_memory(error)
                     : FAIL(error, ERROR_SYSTEM, "%.200s is not an ELF file; correct --exe",
                            space->executable);
    binary_settle(binary, ARTIFACT_DEBUGINFO, progress);
    if (!binary->debug)
        binary_settle(binary, ARTIFACT_EXECUTABLE, progress);
    const ElfFile *file = binary_names_file(binary);
    if (!file && binary->failure.place)
        return fail_for(binary, binary->failure, error);
    if (!file) {
        AUTO_FREE Text lack = {0};
        describe_lack(binary, &lack);
        return FAIL(error, ERROR_SYSTEM, "%s", text_string(&lack));
    }
    for (size_t i = 0; i < count; i++) {
        /* Cache keys cannot hold an offset's highest bit, and no code has such an offset. */
        uint64_t offset = lookups[i].offset - (by_id ? 0 : file->link_base);
        lookups[i] = (Lookup){binary, min_u64(offset, INT64_MAX)};
    }
    bool resolved = resolve_all(lookups, count, progress, error);
    session_verify(session);
    return resolved;
}

typedef enum { BLANK, ADDRESS, OTHER } Content;

/* Reads the line at `*at`, and moves past it. `*text_end` is where its line break starts. */
static Content next_line(const char **at, const char *end, uint64_t *address, const char **text_end)
{
    const char *start = *at, *stop = memchr(start, '\n', (size_t)(end - start)) ?: end;
    *at = stop + (stop < end);
    while (stop > start && stop[-1] == '\r')
        stop--;
    *text_end = stop;
    char text[64] = "";
    if (stop - start >= (ptrdiff_t)sizeof text)
        return OTHER;
    const char *rest = skip_bom(memcpy(text, start, (size_t)(stop - start)));
    rest += strspn(rest, " \t");
    bool found = take_hex(&rest, address);
    return rest[strspn(rest, " \t")] ? OTHER : found ? ADDRESS : BLANK;
}

bool is_address_list(const char *lines, size_t size)
{
    size_t counts[3] = {0};
    uint64_t address;
    for (const char *at = lines, *stop; at < lines + size && !counts[OTHER];) {
        Content content = next_line(&at, lines + size, &address, &stop);
        /* A pipe may deliver only the "0x" of the last line at first. */
        counts[content] += content != OTHER || at[-1] == '\n';
    }
    return !counts[OTHER] && counts[ADDRESS] > (memmem(lines, size, "0x", 2) ? 0 : 1);
}

bool annotate_addresses(Placer *placer, const AddressSpace *space, const char *lines, size_t size,
                        Sink sink, size_t *unknown, Error *error)
{
    AUTO_VEC VEC(Lookup) lookups = {0};
    const char *end = lines + size, *stop;
    uint64_t address;
    for (const char *at = lines; at < end;) {
        if (next_line(&at, end, &address, &stop) == ADDRESS &&
            !VEC_PUSH(&lookups, (Lookup){.offset = address}))
            return fail_memory(error);
    }
    if (!locate_addresses(placer->session, space, lookups.items, lookups.count, placer->progress,
                          error))
        return false;
    *unknown +=
        lookups.count && !attempt_failed() && tell_of_failure(placer, lookups.items[0].binary);
    const Lookup *lookup = lookups.items;
    AUTO_FREE Text output = {0};
    for (const char *at = lines, *start = at; at < end; start = at) {
        Content content = next_line(&at, end, &address, &stop);
        text_append(&output, start, (size_t)(stop - start));
        if (content == ADDRESS && lookup) {
            LineEnd line = {.prefix = "", .tail = stop < end && *stop == '\r' ? "\r\n" : "\n"};
            annotate(&output, lookup->location, &line);
            *unknown += !is_known(lookup++->location);
        }
        text_append(&output, stop, (size_t)(at - stop));
        if (output.size < OUTPUT_PIECE && at < end)
            continue;
        if (output.failed ? !fail_memory(error)
                          : !sink.write(sink.context, output.bytes, output.size, error))
            return false;
        text_truncate(&output, 0);
    }
    return true;
}
