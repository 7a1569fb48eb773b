/* A server that root starts may crash as another user, who cannot write in the dump folder. So the
 * functions that change the user first make a private subfolder for that user. */
#pragma once

#include "preload/handler/line.h"

#define USER_FOLDER_PREFIX "user-"

/* `dump_folder` must stay valid. */
void user_folders_enable(const char *dump_folder);
/* Makes `folder` and its parents. `path` is scratch space. */
void make_folders(Line *path, const char *folder);
/* Does nothing unless the process is root. */
void user_folders_prepare(unsigned user);
