/* A dumped interpreter's structures. They are a few kilobytes among megabytes, so an input is not a
 * core: its first byte chooses one, and the rest is a list of edits to the words that are read. */
#include "harness.h"

#include <fcntl.h>
#include <glob.h>
#include <sys/mman.h>

#include "dump/open.h"
#include "io/files.h"
#include "languages/cpython/variables.h"

typedef struct {
    uint64_t address;
    uint8_t *bytes;
} Word;

typedef struct {
    Dump *dump;
    Analysis *analysis; /* of the core as it was */
    uint8_t *image;
    size_t size;
    VEC(Word) words;
} Subject;

enum { SET, COPY, POINT_TO, ADD, SET_BYTE, SET_SMALL, OPERATIONS };
enum { EDITS_MAX = 64 };

static Progress progress;
static Session session;
static VEC(Subject) subjects;

static size_t read_image(void *context, uint64_t offset, void *buffer, size_t size)
{
    const Subject *subject = context;
    size = offset < subject->size ? min_u64(size, subject->size - offset) : 0;
    if (size)
        memcpy(buffer, subject->image + offset, size);
    return size;
}

static void find_words(Subject *subject)
{
    Dump *dump = subject->dump;
    Error error = {0};
    Analysis *analysis = subject->analysis = malloc(sizeof *analysis);
    CHECK(analysis && analyse(analysis, dump, &session, &(ReportOptions){0}, &progress, &error));
    ReadLog log = {0};
    CLEANUP(python_free) Python python = {0};
    dump->copied = &log;
    CHECK(python_read(&python, &analysis->process, analysis->stacks.items, &error) &&
          python_read_variables(&python, &error) && read_log_finish(&log));
    dump->copied = NULL;
    CHECK(python.threads.count && !python.is_unreadable);
    uint64_t next = 0;
    VEC_EACH (range, &log.ranges) {
        for (next = max_u64(next, range->start / 8 * 8); next < range->end; next += 8) {
            const Segment *segment = dump_segment_at(dump, next);
            uint64_t offset = segment->offset + next - segment->start;
            CHECK(VEC_PUSH(&subject->words, (Word){next, subject->image + offset}));
        }
    }
    VEC_FREE(&log.ranges);
}

static void open_subjects(void)
{
    session = fuzz_session();
    AUTO_FREE char *pattern = fixture_path("python/*/core");
    CLEANUP(globfree) glob_t cores = {0};
    CHECK(glob(pattern, 0, NULL, &cores) == 0);
    for (size_t i = 0; i < cores.gl_pathc; i++) {
        struct stat status;
        AUTO_CLOSE int fd = open_regular(AT_FDCWD, cores.gl_pathv[i], &status);
        CHECK(fd >= 0);
        Subject subject = {dump_open(cores.gl_pathv[i], &progress, &(Error){0}), NULL,
                           mmap(NULL, status.st_size, PROT_READ | PROT_WRITE, MAP_PRIVATE, fd, 0),
                           status.st_size};
        CHECK(subject.dump && subject.image != MAP_FAILED);
        find_words(&subject);
        CHECK(VEC_PUSH(&subjects, subject));
    }
}

static uint64_t value_of(const Word *word)
{
    uint64_t value;
    memcpy(&value, word->bytes, sizeof value);
    return value;
}

static uint64_t edited(const Subject *subject, uint64_t value, unsigned how, uint64_t operand)
{
    const Word *other = &subject->words.items[operand % subject->words.count];
    unsigned shift = (operand >> 8) % 8 * 8;
    switch (how % OPERATIONS) {
    case COPY:
        return value_of(other);
    case POINT_TO:
        return other->address;
    case ADD:
        return value + (uint64_t)(int8_t)operand;
    case SET_BYTE:
        return (value & ~((uint64_t)0xff << shift)) | (operand & 0xff) << shift;
    case SET_SMALL:
        return (uint64_t)(int8_t)operand;
    default:
        return operand;
    }
}

/* A whole report unwinds the same stacks again, so most inputs go without one. */
static void examine_subject(Subject *subject, bool with_report)
{
    Dump *dump = subject->dump;
    const Dump original = *dump;
    Error error = {0};
    dump->arena = (Arena){0};
    dump->expected_size = 0;
    CHECK((dump->pages = pages_over_source(read_image, subject, &error)));
    if (with_report) {
        report_on(dump, &session);
    } else {
        Analysis *analysis = subject->analysis;
        CLEANUP(python_free) Python python = {0};
        CHECK(python_read(&python, &analysis->process, analysis->stacks.items, &error) &&
              python_read_variables(&python, &error));
        touch_python(&python);
    }
    pages_close(dump->pages);
    arena_free(&dump->arena);
    *dump = original;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (!subjects.count)
        open_subjects();
    Reader input = reader_over(data, size);
    Subject *subject = &subjects.items[read_uint(&input, 1) % subjects.count];
    struct {
        const Word *word;
        uint64_t value;
    } before[EDITS_MAX];
    size_t count = 0;
    for (; reader_left(&input) >= 12 && count < EDITS_MAX; count++) {
        const Word *word = &subject->words.items[read_uint(&input, 3) % subject->words.count];
        unsigned how = (unsigned)read_uint(&input, 1);
        before[count].word = word;
        before[count].value = value_of(word);
        uint64_t value = edited(subject, value_of(word), how, read_uint(&input, 8));
        memcpy(word->bytes, &value, sizeof value);
    }
    examine_subject(subject, goes_in_full(data, size));
    while (count--)
        memcpy(before[count].word->bytes, &before[count].value, sizeof(uint64_t));
    return 0;
}
