/* Where std::filesystem::filesystem_error keeps its text, in libstdc++ and in libc++. */
#pragma once

/* How the text starts. */
#define FILESYSTEM_ERROR "filesystem error: "

/* This word of the object points to a record, one of whose first words points to the text. */
enum { FILESYSTEM_RECORD_MEMBER = 4, FILESYSTEM_RECORD_WORDS = 16 };
