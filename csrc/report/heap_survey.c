#include "report/heap_survey.h"

#include "dump/runtimes.h"
#include "dump/slim_note.h"
#include "heap/allocators.h"
#include "heap/describe.h"
#include "heap/lookup.h"
#include "report/completeness.h"

static bool fail_without_heap(const Dump *dump, const char *allocator, Error *error)
{
    if (allocator)
        return FAIL(error, ERROR_NOT_A_DUMP,
                    "has %s, and only glibc's heap can be read; use that allocator's own tools",
                    allocator);
    if (dump_shortfall(dump).fault)
        return FAIL(error, ERROR_DAMAGED, "lacks glibc's heap: %s", dump_shortfall(dump).fault);
    if (dump_shortfall(dump).lacks_data)
        return FAIL(error, ERROR_DAMAGED,
                    "is truncated or damaged, and glibc's heap metadata is missing; copy it again, "
                    "or raise the core size limit where it was written");
    return FAIL(error, ERROR_NOT_A_DUMP,
                "has no glibc heap: it holds only part of the memory, or the program never called "
                "glibc's malloc; use a full core of a program that does");
}

bool survey_open(Survey *survey, Dump *dump, Session *session, Progress *progress, Error *error)
{
    if (dump->log || dump->is_saved_report || dump->lacks_heap || dump->slim_note.size)
        return FAIL(error, ERROR_NOT_A_DUMP, "is %s, which holds no heap; use a full core",
                    dump->slim_note.size             ? "a slim core"
                    : dump->lacks_heap && !dump->log ? "a minidump"
                                                     : "a log or a saved report");
    if (dump_is_corrupt(dump))
        return FAIL(error, ERROR_DAMAGED, "would give wrong verdicts on its heap: %s",
                    dump_shortfall(dump).fault);
    warn_of_fault(&survey->owner, dump);
    if (!process_open(&survey->process, dump, session, progress, error))
        return false;
    survey->classes = (Classes){&survey->process, &survey->owner.arena};
    const char *allocator = other_allocator(&survey->process);
    bool found = glibc_heap_find(&survey->heap, &survey->process);
    if (found && !survey->heap.regions.count && survey->heap.size && !allocator &&
        !fault_explains_losses(dump))
        return FAIL(
            error, ERROR_NOT_A_DUMP,
            "has a heap that cannot be located: it is not in the core, its first header was "
            "overwritten, or brk failed; check coredump_filter, and see `gdbext report`");
    if (!found || !survey->heap.regions.count)
        return fail_without_heap(dump, allocator, error);
    if (allocator)
        report_warn(&survey->owner, "the process also has %s, whose memory is left out", allocator);
    return true;
}

static void warn_of_limits(Survey *survey)
{
    const Census *census = &survey->census;
    if (!census->knows_references)
        report_warn(&survey->owner,
                    "some memory is not in the dump, so unreferenced blocks cannot be identified");
    if (census->may_miss_freed)
        report_warn(&survey->owner, "not every list of small freed blocks could be followed, so "
                                    "some of those may count as in use and unreferenced");
    if (census->may_miss_classes)
        report_warn(
            &survey->owner,
            "there are too many possible vtable addresses, so some blocks have no class name");
    if (census->more_damage)
        report_warn(&survey->owner, "the heap is damaged in %llu more places",
                    (unsigned long long)census->more_damage);
    size_t lacking = 0;
    VEC_EACH (module, &survey->process.dump->modules)
        lacking += !module->is_vdso && !process_binary(&survey->process, module)->code &&
                   !is_c_library(module);
    if (lacking)
        report_warn(&survey->owner,
                    "the files of %zu of its modules are missing, so their classes have no names; "
                    "see `gdbext modules`",
                    lacking);
}

bool survey_all(Survey *survey, Error *error)
{
    if (!take_census(&survey->census, &survey->heap, &survey->scan, &survey->classes, error))
        return false;
    VEC_EACH (block, &survey->census.damage)
        VEC_ADD(&survey->damage, describe_block(&survey->classes, block, 0));
    warn_of_limits(survey);
    return !survey->process.progress->cancelled || fail_cancelled(error);
}

bool survey_address(Survey *survey, uint64_t address, Error *error)
{
    HeapBlock block = heap_block_at(&survey->heap, address, LOOK_FULLY);
    Answer answer = {address};
    if (block.state)
        answer.block = describe_block(&survey->classes, &block, address);
    return survey->process.progress->cancelled
               ? fail_cancelled(error)
               : VEC_PUSH(&survey->answers, answer) || fail_memory(error);
}

void survey_free(Survey *survey)
{
    VEC_FREE(&survey->answers);
    VEC_FREE(&survey->damage);
    census_free(&survey->census);
    classes_free(&survey->classes);
    scan_free(&survey->scan);
    glibc_heap_free(&survey->heap);
    process_close(&survey->process);
    report_free(&survey->owner);
}
