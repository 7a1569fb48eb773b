"""For commands whose first word chooses an action."""

from __future__ import annotations

from argparse import ArgumentParser
from typing import Callable, Mapping


def add_actions(
    parser: ArgumentParser, actions: Mapping[str, tuple[Callable[[ArgumentParser], None], str]]
) -> None:
    """`actions` has, for each name, what declares its options and its summary."""
    choices = parser.add_subparsers(dest="action", metavar="ACTION", required=True)
    for name, (declare, summary) in actions.items():
        declare(choices.add_parser(name, help=summary, description=summary))
