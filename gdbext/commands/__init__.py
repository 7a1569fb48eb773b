"""The table of commands. gdb reads it at start-up, so it imports nothing.

Each is declared once for gdb and the shell: in csrc/cli, or as the module `gdbext.commands.NAME`,
whose docstring is the help, `declare(parser)` adds the options, and `run(args, host)` runs it.
"""

# name in the shell: (name in gdb or "", summary)
COMMANDS = {
    "report": ("crash-report", "Show a crash's cause, fingerprint and every thread's frames."),
    "debug": ("crash-load", "Open a core in gdb with the right executable and symbols."),
    "modules": ("crash-modules", "Show each module's build ID and where its symbols are."),
    "heap": ("crash-heap", "Show what fills the heap, what has leaked and what is damaged."),
    "triage": ("crash-triage", "Group many dumps by bug, tell new from known, and name owners."),
    "calls": ("crash-calls", "Show the last calls in a dump, or the profile of a traced run."),
    "symbolize": ("", "Add functions, files and lines to the stack traces in a log."),
    "symbols": ("", "Publish, strip, verify and prune the symbols of builds."),
    "run": ("", "Run a program with the crash handler preloaded."),
    "slim": ("", "Shrink a dump to what a report needs."),
    "upload": ("", "Send dumps to a collector, each once."),
    "collector": ("", "Receive, analyse, group and assign crashes from the field."),
    "install": ("", "Make gdb load gdbext at start-up."),
    "doctor": ("", "Check gdb, Python, core settings and symbol servers."),
    "path": ("", "Print where an installed file is."),
}
