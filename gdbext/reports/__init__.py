"""Work on a report that only Python does: saved JSON, and what gdb adds."""
