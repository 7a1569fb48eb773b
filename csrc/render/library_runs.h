/* Frames of the standard library of C++ or Rust, which the text folds into one line. */
#pragma once

#include "render/rows.h"

bool in_standard_library(const Frame *frame);
/* What the program used there, as in "std::function and std::thread". */
void append_library_names(Text *text, const Row *rows, size_t count);
