#pragma once

/* Known lists hold ids that version 2 of the rules gave. */
typedef enum { RULES_CURRENT, RULES_OF_VERSION_2 } Rules;
