"""The call tracer: recording a run, and reading its trace or the rings in a dump."""
