/* Ubuntu's .crash files: text fields, one of which is a compressed core in base64. */
#pragma once

#include "io/stream.h"

/* `head` is the start of the decompressed content, with a NUL after it. */
bool is_apport(const char *head);
/* A scratch file with the core, still compressed; or -1. */
int apport_extract_core(Input *input, Error *error);
