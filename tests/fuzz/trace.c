/* Trace files, and the rings of recorded calls in a core. */
#include "harness.h"

#include "dump/open.h"
#include "trace/names.h"
#include "trace/open.h"
#include "trace/summary.h"

/* The binding follows these indices without a check. */
static void check_indices(const Trace *trace, const Summary *summary)
{
    size_t calls = trace->calls.count, functions = trace->functions.count;
    const TracedPlaces *lists[] = {&trace->functions, &trace->sites};
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        VEC_EACH (place, lists[i]) {
            CHECK(place->module == NO_INDEX || place->module < trace->modules.count);
            touch(place->function);
            touch(place->file);
        }
    }
    VEC_EACH (module, &trace->modules)
        touch(module->name);
    VEC_EACH (call, &trace->calls) {
        CHECK(call->parent == NO_INDEX || call->parent < call - trace->calls.items);
        CHECK(call->function < functions && call->site < trace->sites.count);
    }
    VEC_EACH (span, &trace->spans)
        CHECK(span->call < calls && span->thread < trace->threads.count);
    VEC_EACH (thread, &trace->threads) {
        CHECK(thread->deepest_call == NO_INDEX || thread->deepest_call < calls);
        touch(thread->name);
        touch(thread->process_name);
    }
    VEC_EACH (edge, &summary->edges)
        CHECK((edge->caller == NO_INDEX || edge->caller < functions) && edge->callee < functions);
    const Tree *trees[] = {&summary->tree, &summary->folded_tree};
    for (size_t i = 0; i < COUNT_OF(trees); i++) {
        uint32_t depth = 0;
        VEC_EACH (node, trees[i]) {
            CHECK(node->function < functions && node->depth && node->depth <= depth + 1);
            depth = node->depth;
        }
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    CLEANUP(memory_file_close) MemoryFile file = memory_file(data, size);
    Session *session = lasting_session();
    Progress progress = {0};
    Error error = {0};
    CLEANUP(close_dump_at) Dump *dump = dump_open_bytes(file.path, &progress, &error);
    CLEANUP(trace_free) Trace trace = {0};
    if (!explained(dump && trace_read(dump, &trace, &progress, &error) &&
                       trace_name(&trace, session, trace.timed ? NULL : dump, &progress, &error),
                   &error))
        return 0;
    const char *patterns[] = {"*i*", "tick", "[ck]*"};
    const Filter filters[] = {{.depth = 0},
                              {{patterns, 1}, {patterns + 1, 1}, {patterns + 2, 1}, .depth = 3}};
    for (size_t i = 0; i < COUNT_OF(filters); i++) {
        CLEANUP(summary_free) Summary summary = {0};
        if (explained(summarize(&trace, &filters[i], &summary, &error), &error))
            check_indices(&trace, &summary);
    }
    if (dump->threads.count)
        report_on(dump, session);
    return 0;
}
