#include "model/stacks.h"

void place_guest(Frame *guest, size_t physical, Frames *natives, size_t *cursor)
{
    Frame *items = natives->items;
    /* The cursor moves from one cycle, or frame outside of any, to the next. */
    for (size_t length; *cursor < natives->count; *cursor += length) {
        const Frame *first = &items[*cursor];
        length = first->cycle ?: 1;
        size_t period = first[length - 1].physical - first->physical + 1;
        size_t distance = physical - first->physical;
        if (distance >= period * first->repeat)
            continue;
        size_t index = *cursor;
        /* Functions that are inlined into the eval loop were called by the guest. */
        while (items[index].physical < first->physical + distance % period || items[index].inlined)
            index++;
        items[index].is_host = true;
        guest->host = (uint32_t)index;
        guest->turn = (uint32_t)(distance / period);
        return;
    }
}

bool merge_guests(Frames *frames, const Frames *guests)
{
    typedef struct {
        uint64_t host;
        const Frame *frame;
    } Placed;
    AUTO_VEC VEC(Placed) order = {0};
    size_t natives = frames->count, total = natives + guests->count;
    VEC_EACH (guest, guests) {
        if (!VEC_PUSH(&order, (Placed){min_u64(guest->host, natives), guest}))
            return false;
    }
    if (!VEC_SORT(&order) || !VEC_RESERVE(frames, total))
        return false;
    frames->count = total;
    while (order.count) {
        bool takes_guest = VEC_LAST(&order)->host >= natives;
        frames->items[--total] =
            takes_guest ? *order.items[--order.count].frame : frames->items[--natives];
    }
    return true;
}

bool derive_python_frames(ThreadReport *thread, Arena *arena)
{
    PythonFrameReports *list = &thread->python->frames;
    size_t count = 0;
    VEC_EACH (frame, &thread->frames)
        count += frame->language == LANGUAGE_PYTHON;
    if (!(list->items = arena_alloc(arena, count * sizeof *list->items)))
        return false;
    list->count = count;
    VEC_EACH (frame, &thread->frames) {
        if (frame->language == LANGUAGE_PYTHON)
            list->items[frame->physical] = (PythonFrameReport){
                frame->function,    frame->file,     frame->line,
                frame->interpreter, frame->role,     frame->host == NO_HOST ? NULL : &frame->host,
                frame->turn,        frame->variables};
    }
    return true;
}

bool merge_python_frames(ThreadReport *thread)
{
    AUTO_VEC Frames guests = {0};
    VEC_EACH (saved, &thread->python->frames) {
        bool is_placed = saved->native && *saved->native < thread->frames.count;
        if (is_placed)
            thread->frames.items[*saved->native].is_host = true;
        Frame guest = {.function = saved->function,
                       .file = saved->file,
                       .line = saved->line,
                       .trust = TRUST_CFI,
                       .repeat = 1,
                       .role = saved->role,
                       .variables = saved->variables,
                       .interpreter = saved->interpreter,
                       .language = LANGUAGE_PYTHON,
                       .host = is_placed ? *saved->native : NO_HOST,
                       .turn = saved->turn,
                       .physical = (uint32_t)guests.count};
        if (!VEC_PUSH(&guests, guest))
            return false;
    }
    return merge_guests(&thread->frames, &guests);
}

bool has_kept_frame(const Frames *frames)
{
    VEC_EACH (frame, frames) {
        if (frame->role == ROLE_USER || frame->role == ROLE_SHARED)
            return true;
    }
    return false;
}

bool is_own_frame(const Frame *frame)
{
    const char *file = frame->file ?: "";
    if (frame->role != ROLE_SHARED)
        return frame->role == ROLE_USER && (frame->module || frame->function);
    return *file == '/' && !starts_with(file, "/usr/include/") && !starts_with(file, "/usr/lib/") &&
           !starts_with(file, "/usr/src/");
}

const Frame *guilty_frame(const Frames *frames)
{
    const Frame *first = NULL, *first_shared = NULL;
    VEC_EACH (frame, frames) {
        if (is_guest(frame))
            continue;
        first = first ?: frame;
        if ((!frame->module && (frame->language != LANGUAGE_GENERATED || !frame->function)) ||
            (frame->role != ROLE_USER && frame->role != ROLE_SHARED))
            continue;
        if (is_own_frame(frame))
            return frame;
        first_shared = first_shared ?: frame;
    }
    return first_shared ?: first;
}
