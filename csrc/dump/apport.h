/* Ubuntu's .crash files: text fields, one of which is a compressed core in base64. */
#pragma once

#include "io/input.h"

bool is_apport(const Input *input);
/* A scratch file with the core, still compressed; or -1. */
int apport_extract_core(Input *input, Error *error);
