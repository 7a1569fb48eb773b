/* Chooses among the contenders above a gap. Nothing can prove a return address alive when the code
 * below it cannot be read, so this weighs the evidence, and gives up frames rather than guess. */
#pragma once

#include "unwind/contenders.h"

typedef struct {
    const Contender *contender; /* NULL if none is believed */
    bool is_unsure;             /* live frames may well have been passed over */
} Verdict;

/* False when memory runs out. */
bool weigh_contenders(Gap *gap, const Contenders *contenders, Verdict *verdict);
