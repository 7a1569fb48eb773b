/* An ARM32 kernel leaves the thread pointers out of a core. With glibc they can be found in memory.
 */
#pragma once

#include "dump/dump.h"

/* Does nothing on other processors, or if the dump has them. False when memory runs out. */
MUST_USE bool find_thread_pointers(Dump *dump);
