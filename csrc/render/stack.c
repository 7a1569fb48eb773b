#include "render/stack.h"

#include "render/library_runs.h"

enum {
    FRAMES_SHOWN = 256,        /* a longer stack loses its middle */
    MACHINERY_FOLDED_FROM = 3, /* also a run of the standard library's frames */
    /* Rows are folded if up to CYCLE_MAX of them come often enough, and cover enough. */
    CYCLE_MAX = 64,
    TURNS_LEAST = 3,
    FOLDED_LEAST = 12,
};

static Row note_row(const char *note, uint64_t weight)
{
    return (Row){.note = note ?: "", .weight = weight};
}

static Row repetition(Page *page, uint64_t length, uint64_t turns)
{
    const char *subject =
        length == 1 ? "frame repeats"
                    : arena_printf(&page->arena, "%s frames repeat", grouped(length).text);
    return note_row(
        arena_printf(&page->arena, "the last %s %s times", subject ?: "", grouped(turns).text),
        length * (turns - 1));
}

static Row left_out(Page *page, uint64_t count, const char *before, const char *after)
{
    return note_row(arena_printf(&page->arena, "%s %sframe%s%s (--all shows them)",
                                 grouped(count).text, before, count == 1 ? "" : "s", after),
                    count);
}

static Row library_run(Page *page, const Row *rows, size_t count)
{
    AUTO_FREE Text names = {0};
    text_add(&names, " of ");
    append_library_names(&names, rows, count);
    return left_out(page, count, "", text_string(&names));
}

/* A recursion keeps its frames, since the note after it counts them. */
static void fold_library_runs(Page *page, Rows *rows)
{
    size_t kept = 0;
    for (size_t at = 0, end; at < rows->count; at = end) {
        const Frame *frame;
        for (end = at; end < rows->count && (frame = rows->items[end].frame) &&
                       frame->repeat <= 1 && in_standard_library(frame);)
            end++;
        bool folds = end - at >= MACHINERY_FOLDED_FROM;
        rows->items[kept++] =
            folds ? library_run(page, &rows->items[at], end - at) : rows->items[at];
        end = folds ? end : at + 1;
    }
    rows->count = kept;
}

/* As in gdb, every turn of a cycle counts. Returns how many frames that makes. */
static uint64_t number_natives(const Frames *frames, Rows *natives)
{
    uint64_t number = 0, later_turns = 0;
    size_t cycle_end = 0;
    VEC_EACH (frame, frames) {
        if (is_guest(frame))
            continue;
        if (frame->cycle) {
            cycle_end = natives->count + frame->cycle;
            later_turns += (uint64_t)frame->cycle * (max_u64(frame->repeat, 1) - 1);
        }
        VEC_ADD(natives, (Row){frame, number++, .weight = 1});
        if (natives->count >= cycle_end) {
            number += later_turns;
            later_turns = 0;
        }
    }
    return number + later_turns;
}

/* Go's runtime passes every crash through its own signal handler. */
static bool is_in_go_handler(const Frame *frame)
{
    return frame->role == ROLE_HANDLER && frame->language == LANGUAGE_GO &&
           starts_with(frame->function ?: "", "runtime.");
}

static size_t count_machinery(const Rows *natives)
{
    size_t count = 0;
    bool in_handler = false;
    VEC_EACH (row, natives) {
        in_handler = is_in_go_handler(row->frame) || (in_handler && row->frame->signal_frame);
        if (row->frame->role != ROLE_MACHINERY && !in_handler)
            break;
        count++;
    }
    return count;
}

/* Adds a note in place of the frames that lead from the program to abort, and returns how many. */
static size_t fold_machinery(Page *page, const ThreadReport *thread, const Rows *natives,
                             Rows *rows)
{
    size_t count = count_machinery(natives);
    if (page->show_all || !thread->crashed || count < MACHINERY_FOLDED_FROM ||
        count == natives->count)
        return 0;
    bool throws = false, aborts = false;
    for (size_t i = 0; i < count; i++) {
        const Frame *frame = natives->items[i].frame;
        if (frame->repeat > 1)
            return 0;
        const char *name = frame->function ?: frame->within;
        throws |= in_word_list("__cxa_throw __cxxabiv1::__cxa_throw std::terminate()", name);
        aborts |= same_text(name, "abort");
    }
    if (!throws && !aborts && in_standard_library(natives->items[count - 1].frame))
        VEC_ADD(rows, library_run(page, natives->items, count));
    else
        VEC_ADD(rows, left_out(page, count, "",
                               throws   ? " of abort and throw machinery"
                               : aborts ? " of abort machinery"
                                        : " of runtime machinery"));
    return count;
}

static void add_gap(Rows *rows, const Frame *frame)
{
    if (frame->after_gap)
        VEC_ADD(rows, note_row("frames are missing here", 0));
}

static void choose_natives(Page *page, const Rows *natives, size_t start, Rows *rows)
{
    size_t count = natives->count, own = count_machinery(natives), hidden = count, shown = count;
    if (count > FRAMES_SHOWN && !page->show_all && own < count) {
        hidden = max_u64(FRAMES_SHOWN / 2, own);
        shown = max_u64(count - FRAMES_SHOWN / 2, hidden + 1);
    }
    const Frame *cycle = NULL;
    for (size_t i = start, cycle_end = 0; i < count; i++) {
        const Frame *frame = natives->items[i].frame;
        if (frame->cycle)
            cycle_end = min_u64(i + (cycle = frame)->cycle, count);
        if (i == hidden && i > start)
            VEC_ADD(rows, left_out(page, shown - hidden, "more ", ""));
        if (i >= hidden && i < shown)
            continue;
        add_gap(rows, frame);
        VEC_ADD(rows, natives->items[i]);
        if (cycle && i + 1 == cycle_end)
            VEC_ADD(rows, repetition(page, cycle->cycle, cycle->repeat));
    }
}

/* Of the interpreter's frames, only those that it crashed or gave up in are shown. The others lose
 * their weight. */
static void hide_interpreter(const ThreadReport *thread, Rows *natives)
{
    bool is_crash_site = thread->crashed;
    VEC_EACH (row, natives) {
        const Frame *frame = row->frame;
        const char *name = frame->function ?: "";
        if (frame->role == ROLE_HANDLER)
            continue;
        is_crash_site &= frame->role == ROLE_INTERPRETER && frame->repeat <= 1 &&
                         !starts_with(name, "_PyEval_EvalFrame");
        row->weight =
            is_crash_site || frame->role != ROLE_INTERPRETER || strstr(name, "Py_FatalError");
    }
}

/* One native frame, or one cycle of them. A cycle that runs Python is unrolled, since its turns may
 * run different functions. `from` is the first of its frames in any language. */
static void add_span(Page *page, const Frame *from, const Row *start, const Row *end, Rows *rows)
{
    typedef struct {
        uint64_t turn;
        const Frame *frame;
    } Guest;
    AUTO_VEC VEC(Guest) guests = {0};
    const Frame *first = start->frame, *last = end[-1].frame;
    for (const Frame *frame = from; frame < last; frame++) {
        if (is_guest(frame))
            VEC_ADD(&guests, (Guest){frame->turn, frame});
    }
    if (!VEC_SORT(&guests))
        return;
    size_t next = 0, shown = 0;
    do {
        uint64_t turn = guests.count ? guests.items[next].turn : 0;
        for (const Row *row = start; row < end; row++) {
            add_gap(rows, row->frame);
            for (; next < guests.count && guests.items[next].turn == turn &&
                   guests.items[next].frame < row->frame;
                 next++)
                VEC_ADD(rows, (Row){guests.items[next].frame, .weight = 1});
            if (row->weight)
                VEC_ADD(rows, (Row){row->frame, row->number + turn * first->cycle, .weight = 1});
            shown += row->weight;
        }
    } while (next < guests.count);
    if (first->cycle && shown && !guests.count)
        VEC_ADD(rows, repetition(page, shown, first->repeat));
}

/* Equal for the same step of a recursion. */
static uint64_t step_of(const Row *row)
{
    const Frame *frame = row->frame;
    if (!frame)
        return hash_string(0, row->note);
    uint64_t place = hash_word(hash_word(frame->pc, frame->line), (uint64_t)frame->interpreter);
    return hash_string(hash_string(place, frame->function), frame->file);
}

static uint64_t weight_of(const Row *rows, size_t count)
{
    uint64_t weight = 0;
    while (count--)
        weight += rows[count].weight;
    return weight;
}

/* Lists each recursion once, and returns whether there was any. */
static bool fold_recursion(Page *page, Rows *rows)
{
    AUTO_VEC Addresses steps = {0};
    VEC_EACH (row, rows) {
        if (!VEC_PUSH(&steps, step_of(row)))
            return false;
    }
    size_t kept = 0, count = steps.count;
    for (size_t at = 0; at < count;) {
        size_t length = 1, turns = 1;
        for (size_t each = 1; each <= CYCLE_MAX && turns == 1; each++) {
            size_t end = at + each;
            while (end < count && steps.items[end] == steps.items[end - each])
                end++;
            size_t found = (end - at) / each;
            if (found >= TURNS_LEAST && found * each >= FOLDED_LEAST) {
                length = each;
                turns = found;
            }
        }
        const Row *turn = memmove(&rows->items[kept], &rows->items[at], length * sizeof *turn);
        kept += length;
        if (turns > 1)
            rows->items[kept++] = repetition(page, weight_of(turn, length), turns);
        at += length * turns;
    }
    rows->count = kept;
    return kept < count;
}

static void choose_mixed(Page *page, const ThreadReport *thread, Rows *natives, size_t start,
                         Rows *rows)
{
    if (!page->show_all)
        hide_interpreter(thread, natives);
    for (size_t end; start < natives->count; start = end) {
        end = min_u64(start + (natives->items[start].frame->cycle ?: 1), natives->count);
        const Frame *from = start ? natives->items[start - 1].frame + 1 : thread->frames.items;
        add_span(page, from, &natives->items[start], &natives->items[end], rows);
    }
    const Frame *unplaced = natives->count ? VEC_LAST(natives)->frame + 1 : thread->frames.items;
    if (unplaced <= VEC_LAST(&thread->frames))
        VEC_ADD(rows, note_row("Python frames whose place among the native ones is unknown:", 0));
    for (; unplaced <= VEC_LAST(&thread->frames); unplaced++)
        VEC_ADD(rows, (Row){unplaced, .weight = 1});
    /* Twice, for a recursion that has others inside it. */
    if (fold_recursion(page, rows))
        fold_recursion(page, rows);
    if (rows->count > FRAMES_SHOWN && !page->show_all) {
        Row *middle = &rows->items[FRAMES_SHOWN / 2];
        size_t hidden = rows->count - FRAMES_SHOWN;
        *middle = left_out(page, weight_of(middle, hidden), "more ", "");
        memmove(middle + 1, middle + hidden, FRAMES_SHOWN / 2 * sizeof *middle);
        rows->count = FRAMES_SHOWN + 1;
    }
}

void write_stack(Page *page, const ThreadReport *thread)
{
    AUTO_VEC Rows natives = {0}, rows = {0};
    uint64_t last_number = max_u64(number_natives(&thread->frames, &natives), 1) - 1;
    if (attempt_failed())
        return;
    size_t start = fold_machinery(page, thread, &natives, &rows);
    if (natives.count == thread->frames.count) {
        choose_natives(page, &natives, start, &rows);
    } else {
        choose_mixed(page, thread, &natives, start, &rows);
        last_number = 0;
        VEC_EACH (row, &rows)
            last_number = max_u64(last_number, row->number);
    }
    if (!page->show_all)
        fold_library_runs(page, &rows);
    write_rows(page, &rows, last_number);
}

void write_stack_part(Page *page, const Frames *frames, Range part, size_t most)
{
    AUTO_VEC Rows natives = {0}, rows = {0};
    uint64_t last_number = max_u64(number_natives(frames, &natives), 1) - 1;
    if (natives.count && natives.count == frames->count) {
        natives.count = min_u64(natives.count, part.end);
        choose_natives(page, &natives, part.start, &rows);
    } else {
        for (size_t i = part.start; i < part.end; i++)
            VEC_ADD(&rows, (Row){&frames->items[i], i, .weight = 1});
        fold_recursion(page, &rows);
    }
    if (!page->show_all)
        fold_library_runs(page, &rows);
    if (rows.count > most && rows.count - most > 1) {
        rows.items[most] =
            left_out(page, weight_of(&rows.items[most], rows.count - most), "more ", "");
        rows.count = most + 1;
    }
    write_rows(page, &rows, last_number);
}

void write_why_stopped(Page *page, Stop stop)
{
    static const char *const why_stopped[] = {
        [STOP_MEMORY_MISSING] = "the rest of this stack is not in the dump",
        [STOP_NO_CALLER] = "no further caller could be verified",
        [STOP_LOOP] = "the frames form a loop from here",
        [STOP_FRAME_LIMIT] = "the frame limit is reached",
    };
    if (stop < COUNT_OF(why_stopped) && why_stopped[stop])
        write_note(page, why_stopped[stop]);
}
