/* Collects a report's tasks. Those that are alike become one entry with a count, so that a report
 * of 100,000 goroutines is as small as one of a few. */
#pragma once

#include "model/report.h"

enum { TASK_NAMES_MAX = 100 };    /* that an entry keeps, with its first */
enum { BLAMED_TASKS_MAX = 1024 }; /* the entries that the id of a hang is made from */

/* What may differ between the tasks of one entry. Each is 0 or NULL if there is none. */
typedef struct {
    const char *name; /* it must live as long as the report */
    uint64_t id, address;
    int thread;
} TaskMember;

typedef struct {
    Task task;
    Addresses ids;
    Strings names;
} TaskGroup;

/* Start with just `report` set. */
typedef struct {
    Report *report;
    VEC(TaskGroup) groups;
    Map by_shape; /* indices into `groups`, from 1 */
} TaskGroups;

/* The number of the group for tasks like this one, or 0 when memory runs out. A new group gets a
 * copy of its list of frames. Its name, count, ids, address and thread are ignored. */
size_t task_group_for(TaskGroups *groups, const Task *like);
/* Adds one task to that group. False when memory runs out, or for the group 0. */
MUST_USE bool task_group_add(TaskGroups *groups, size_t number, TaskMember member);
/* Moves the groups to the report's tasks: the crashed one first, then those on a thread, the
 * others from the largest to the smallest, and the runtime's own last. */
MUST_USE bool task_groups_finish(TaskGroups *groups);
void task_groups_free(TaskGroups *groups);
