#include "dump/apport.h"

#include <string.h>

#include "base/bom.h"
#include "base/cleanup.h"
#include "base/text.h"
#include "io/files.h"

enum { BLOCK = 256 << 10, OTHER_FIELDS_MAX = 1 << 30 };

static const char FIELD[] = "\nCoreDump: base64";

typedef struct {
    size_t matched; /* of FIELD */
    bool at_line_start, finished;
    uint32_t bits;
    unsigned bit_count;
    int8_t digit[256];
} Scanner;

bool is_apport(const char *head)
{
    return starts_with(skip_bom(head), "ProblemType: ");
}

/* Decodes, in place, what the block holds of the field's value. Returns the decoded size. */
static size_t scan(Scanner *scanner, uint8_t *block, size_t size)
{
    size_t decoded = 0;
    for (size_t i = 0; i < size && !scanner->finished; i++) {
        uint8_t byte = block[i];
        if (FIELD[scanner->matched]) {
            scanner->matched =
                byte == (uint8_t)FIELD[scanner->matched] ? scanner->matched + 1 : byte == '\n';
        } else if (scanner->at_line_start) {
            scanner->finished = byte != ' ';
            scanner->at_line_start = false;
        } else if (byte == '\n') {
            /* Each line is encoded by itself. */
            scanner->at_line_start = true;
            scanner->bit_count = 0;
        } else if (scanner->digit[byte] >= 0) {
            scanner->bits = scanner->bits << 6 | (uint32_t)scanner->digit[byte];
            scanner->bit_count += 6;
            if (scanner->bit_count >= 8) {
                scanner->bit_count -= 8;
                block[decoded++] = (uint8_t)(scanner->bits >> scanner->bit_count);
            }
        }
    }
    return decoded;
}

static bool extract(Input *input, int output, Error *error)
{
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    Scanner scanner = {0};
    memset(scanner.digit, -1, sizeof scanner.digit);
    for (int8_t value = 0; value < 64; value++)
        scanner.digit[(uint8_t)digits[value]] = value;
    AUTO_FREE uint8_t *block = allocated(malloc(BLOCK));
    if (!block)
        return fail_memory(error);
    CLEANUP(close_stream_at) Stream *stream = stream_open(input, error);
    if (!stream)
        return false;
    uint64_t written = 0;
    size_t got = BLOCK;
    for (uint64_t offset = 0; got == BLOCK && !scanner.finished; offset += got) {
        if (!progress_tick(input->progress, "Reading the dump", offset,
                           stream_is_compressed(stream) ? 0 : input->size))
            return fail_cancelled(error);
        if (offset > OTHER_FIELDS_MAX + 2 * written) /* base64 takes under two bytes for one */
            return FAIL(error, ERROR_DAMAGED,
                        "is an apport report with over 1 GiB besides its core, the limit; extract "
                        "the core with apport-unpack");
        if (!stream_read(stream, block, BLOCK, &got, error))
            return false;
        size_t decoded = scan(&scanner, block, got);
        if (!write_at(output, written, block, decoded))
            return fail_scratch_write(error);
        written += decoded;
    }
    return written || FAIL(error, ERROR_DAMAGED,
                           "is an apport report without a core; ask for the original from "
                           "/var/crash, which has a CoreDump field if a native program crashed");
}

int apport_extract_core(Input *input, Error *error)
{
    input->last_pass = true;
    AUTO_CLOSE int output = open_scratch(error);
    return output >= 0 && extract(input, output, error) ? take_descriptor(&output) : -1;
}
