/* The goroutines that a hang's id is made from. Which one a thread happens to run says nothing. */
#pragma once

#include "model/report.h"

/* Marks them as blamed, and moves them to the front of the tasks. */
void blame_goroutines(Tasks *tasks, bool is_deadlock);
