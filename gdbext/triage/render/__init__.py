"""A triage as text, JUnit XML, Markdown and HTML."""
