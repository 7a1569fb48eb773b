#include "model/tasks.h"

#include "base/number_ranges.h"

static Task shape_of(Task task)
{
    task.name = task.ids = NULL;
    task.other_names = (Names){0};
    task.address = task.count = 0;
    task.thread = 0;
    return task;
}

size_t task_group_for(TaskGroups *groups, const Task *like)
{
    Task shape = shape_of(*like);
    uint64_t key = value_hash(0, &Task_type, &shape);
    /* Python frames have no pc, so their lines alone would often collide. */
    VEC_EACH (frame, &shape.frames)
        key = frame->pc ? key : hash_string(key, frame->function);
    for (size_t number; (number = (uintptr_t)map_get(&groups->by_shape, key)); key++) {
        Task other = shape_of(groups->groups.items[number - 1].task);
        if (values_equal(&Task_type, &shape, &other))
            return number;
    }
    shape.frames = (Frames){0};
    if (!VEC_PUSH(&groups->groups, (TaskGroup){shape}))
        return 0;
    Frames *frames = &VEC_LAST(&groups->groups)->task.frames;
    VEC_EACH (frame, &like->frames) {
        if (!VEC_PUSH(frames, *frame))
            return 0;
    }
    size_t number = groups->groups.count;
    return map_put(&groups->by_shape, key, (void *)number) ? number : 0;
}

bool task_group_add(TaskGroups *groups, size_t number, TaskMember member)
{
    if (!number)
        return false;
    TaskGroup *group = &groups->groups.items[number - 1];
    Task *task = &group->task;
    task->thread = task->count ? 0 : member.thread;
    task->address = !task->count++ || task->address == member.address ? member.address : 0;
    return (!member.id || VEC_PUSH(&group->ids, member.id)) &&
           (!member.name || group->names.count == TASK_NAMES_MAX ||
            VEC_PUSH(&group->names, member.name));
}

static bool list_members(TaskGroup *group, Arena *arena)
{
    Task *task = &group->task;
    AUTO_FREE Text ids = {0};
    append_ranges(&ids, &group->ids);
    task->ids = arena_strdup(arena, ids.bytes);
    if (group->names.count) {
        const char **names = arena_copy(arena, group->names.items, VEC_BYTES(&group->names));
        if (!names)
            return false;
        task->name = names[0];
        task->other_names = (Names){names + 1, group->names.count - 1};
    }
    return !ids.failed && !task->ids == !group->ids.count;
}

bool task_groups_finish(TaskGroups *groups)
{
    typedef struct {
        uint64_t rank;
        Task *task;
    } Ranked;
    AUTO_VEC VEC(Ranked) order = {0};
    VEC_EACH (group, &groups->groups) {
        Task *task = &group->task;
        uint64_t class = task->crashed ? 0 : task->internal ? 3 : task->thread ? 1 : 2;
        if (task->count && (!list_members(group, &groups->report->arena) ||
                            !VEC_PUSH(&order, (Ranked){class << 32 | ~task->count, task})))
            return false;
    }
    if (!VEC_SORT(&order))
        return false;
    VEC_EACH (ranked, &order) {
        if (!VEC_PUSH(&groups->report->tasks, *ranked->task))
            return false;
        ranked->task->frames = (Frames){0};
    }
    return true;
}

void task_groups_free(TaskGroups *groups)
{
    VEC_EACH (group, &groups->groups) {
        VEC_FREE(&group->task.frames);
        VEC_FREE(&group->ids);
        VEC_FREE(&group->names);
    }
    VEC_FREE(&groups->groups);
    map_free(&groups->by_shape);
}
