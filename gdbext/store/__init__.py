"""The symbol store: a folder laid out like the debuginfod protocol's URLs."""
