"""Turns results into text, JSON and other formats."""
