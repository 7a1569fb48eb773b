"""The collector: receives, analyses, groups and assigns crashes. It needs `gdbext[collector]`."""
