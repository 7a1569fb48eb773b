/* slim_dumps FOLDER DUMP...: slims each dump to FOLDER/slim, and prints the fingerprint that this
 * has on a machine with no files at all, or `error`. */
#include <fcntl.h>

#include "check.h"
#include "dump/open.h"
#include "report/report.h"
#include "slim/slim.h"

static bool slim_to(const char *source, const char *target, Session *session, Error *error)
{
    Progress progress = {0};
    AUTO_CLOSE int fd = open(target, O_WRONLY | O_CREAT | O_TRUNC, 0600);
    CLEANUP(close_dump_at) Dump *dump = dump_open(source, &progress, error);
    return dump && slim_dump(dump, session, false, fd, &progress, error);
}

int main(int argc, char **argv)
{
    CHECK(argc > 2 && chdir(argv[1]) == 0);
    SymbolOptions options = {.system_debug = argv[1], .downloads.cache = argv[1]};
    CLEANUP(session_end) Session bare = {.options = options};
    options.use_recorded_paths = true;
    CLEANUP(session_end) Session local = {.options = options};
    for (int i = 2; i < argc; i++) {
        Progress progress = {0};
        Error error = {0};
        bool slimmed = slim_to(argv[i], "slim", &local, &error);
        CLEANUP(close_dump_at) Dump *dump = slimmed ? dump_open("slim", &progress, &error) : NULL;
        CLEANUP(analysis_free) Analysis analysis = {0};
        bool built =
            dump && report_make(&analysis, dump, &bare, &(ReportOptions){0}, &progress, &error);
        CHECK(built || error.message[0]);
        puts(built ? analysis.report.fingerprint.id : "error");
    }
    return 0;
}
