#include "dwarf/boundaries.h"

#include "dwarf/units.h"

static void add_address(const DwarfIndex *index, uint64_t address, Addresses *offsets)
{
    if (address - index->link_base <= INT64_MAX)
        VEC_ADD(offsets, address - index->link_base);
}

static void add_spans(const DwarfIndex *index, const Spans *spans, Addresses *offsets)
{
    VEC_EACH (span, spans) {
        add_address(index, span->start, offsets);
        add_address(index, span->end, offsets);
    }
}

static void add_unit(DwarfIndex *index, Unit *unit, Boundaries *boundaries)
{
    index_unit(index, unit);
    add_spans(index, &unit->spans, &boundaries->of_functions);
    VEC_EACH (function, &unit->functions) {
        if (index_function(index, function))
            add_spans(index, &function->spans, &boundaries->of_lines);
    }
    const LineTable *lines = lines_of(index, unit);
    VEC_EACH (row, &lines->rows)
        add_address(index, row->address, &boundaries->of_lines);
    VEC_EACH (sequence, &lines->sequences)
        add_address(index, sequence->end, &boundaries->of_lines);
    unit_forget(unit);
}

bool list_boundaries(DwarfIndex *index, Boundaries *boundaries)
{
    survey_units(index);
    VEC_EACH (unit, &index->units) {
        if (unit->is_skeleton)
            return false;
    }
    add_spans(index, &index->listed, &boundaries->of_functions);
    add_spans(index, &index->spans, &boundaries->of_functions);
    VEC_EACH (unit, &index->units)
        add_unit(index, unit, boundaries);
    return true;
}
