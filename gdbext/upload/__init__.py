"""Sending dumps from the machine that crashed to a collector."""
