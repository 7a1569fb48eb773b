/* Whole cores, through the census, single blocks and the report's verdict. */
#include "harness.h"

#include "dump/open.h"
#include "render/heap.h"

enum { PROBES = 16 };

static void survey_file(const char *path)
{
    Progress progress = {0};
    Error error = {0};
    CLEANUP(close_dump_at) Dump *dump = dump_open_bytes(path, &progress, &error);
    CLEANUP(survey_free) Survey survey = {0};
    if (!explained(dump, &error))
        return;
    scan_while_loading(&survey.scan, dump);
    if (!explained(dump_recognise(dump, &error) &&
                       survey_open(&survey, dump, lasting_session(), &progress, &error) &&
                       survey_all(&survey, &error),
                   &error))
        return;
    AUTO_FREE Text text = {0};
    render_heap((Terminal){&text}, &survey, false);
    render_heap_json(&survey, &text);
    for (uint64_t i = 0; i < PROBES; i++) {
        const Region *region = &survey.heap.regions.items[i % survey.heap.regions.count];
        uint64_t offset = hash_word(0, i) % (region->end - region->start);
        CHECK(survey_address(&survey, region->start + offset, &error));
    }
    render_heap((Terminal){&text}, &survey, false);
    report_on(dump, lasting_session());
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    CLEANUP(memory_file_close) MemoryFile file = memory_file(data, size);
    survey_file(file.path);
    return 0;
}
