"""Crash reports from core dumps, in gdb and in the shell."""

__version__ = "0.1.0"
