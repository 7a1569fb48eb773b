#include "log/threaded_lines.h"

#include "log/gdb_lines.h"
#include "log/go_lines.h"
#include "log/jvm_lines.h"
#include "log/python_lines.h"
#include "log/rust_lines.h"
#include "log/systemd_lines.h"
#include "log/tombstone_lines.h"

bool read_threaded_line(Scanner *scanner)
{
    /* The filter has nothing to add to a panic, whose frames have names and lines. */
    return read_systemd_line(scanner) || read_tombstone_line(scanner) || read_gdb_line(scanner) ||
           read_jvm_line(scanner) || read_python_line(scanner) ||
           (scanner->wants_last_words && (read_rust_line(scanner) || read_go_line(scanner)));
}
