/* The search for a build's files. A file is taken only if it matches. */
#pragma once

#include "find/session.h"

/* A module's build, with the files that this machine has for it. NULL when memory runs out. `dump`
 * is NULL for a module that is known only by its build ID or path. */
Binary *session_binary(Session *session, const Module *module, Dump *dump);

/* Starts to download what is lacking, without waiting. */
void binary_request(Binary *binary, Artifact artifact);
/* Waits for that download, so that the binary has the best file there is. */
void binary_settle(Binary *binary, Artifact artifact, Progress *progress);
