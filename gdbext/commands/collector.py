"""Receive, analyse, group and assign crashes from the field.

`serve` runs all of it on one machine. It takes `gdbext upload`, Crashpad and sentry-native, and is
the symbol server too. Everything but /health needs a token, which `token` makes.
"""

from __future__ import annotations

import json
import os
import re
import shlex
import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from typing import Any, Callable
from urllib.parse import unquote, urlsplit

from gdbext.collector.settings import DEFAULT_PROJECT, EVERYONE, MIB, PROJECT_NAME, Settings
from gdbext.commands.host import Host
from gdbext.commands.numbers import whole_number
from gdbext.commands.subcommands import add_actions
from gdbext.errors import Error, Status

ROLES = ("upload", "publish", "read", "admin")
MOST = 1_000_000
DEFAULTS = Settings()
ADDRESS = re.compile(r"[^@\s=,<>]+@[^@\s=,<>]+")


def size(text: str) -> int:
    found = re.fullmatch(r"([1-9]\d{0,12}) ?([kmgt]?)(?:i?b)?", text.lower())
    if not found:
        raise ArgumentTypeError("write a size, such as 500M or 20G")
    return min(int(found[1]) << 10 * " kmgt".index(found[2] or " "), sys.maxsize)


def url_of(*schemes: str) -> Callable[[str], str]:
    def url(text: str) -> str:
        try:
            parts = urlsplit(text)
            is_sound = parts.scheme in schemes and parts.hostname and parts.port != 0
        except ValueError:
            is_sound = False
        if not is_sound:
            forms = " or ".join(f"{each}://HOST[:PORT]" for each in schemes)
            raise ArgumentTypeError(f"write {forms}")
        if parts.password:
            raise ArgumentTypeError("leave out the password; SMTP's goes in GDBEXT_SMTP_PASSWORD")
        return text

    return url


def address(text: str) -> str:
    if not ADDRESS.fullmatch(text):
        raise ArgumentTypeError("write one email address")
    return text


def project(text: str) -> str:
    if not re.fullmatch(PROJECT_NAME, text.lower()):
        raise ArgumentTypeError("write up to 64 letters, digits, dots, dashes and underscores")
    return text.lower()


def file_of_project(text: str) -> tuple[str, str]:
    found = re.fullmatch(f"({PROJECT_NAME})=(.+)", text, re.IGNORECASE)
    return (found[1].lower(), found[2]) if found else (DEFAULT_PROJECT, text)


def route_to(destination: Callable[[str], str]) -> Callable[[str], tuple[str, str, str]]:
    def route(text: str) -> tuple[str, str, str]:
        """(project, owner, destination), from `shop:@org/cart=URL`, `shop=URL` or less."""
        name = DEFAULT_PROJECT
        if found := re.fullmatch(rf"({PROJECT_NAME}|\*)(?:=|:(?!//))(.*)", text, re.IGNORECASE):
            name, text = found[1].lower(), found[2]
        found = re.fullmatch(r"([^=:]*@[^=:]+)=(.*)", text)
        owner, place = found.groups() if found else (EVERYONE, text)
        return name, owner, destination(place)

    return route


def declare_site(parser: ArgumentParser) -> None:
    parser.add_argument("--data", metavar="DIR", required=True, help="the collector's folder")
    parser.add_argument(
        "--database",
        metavar="URL",
        help="postgresql://USER@HOST/NAME; default: GDBEXT_DATABASE, else SQLite in DIR",
    )


def declare_worker(parser: ArgumentParser) -> None:
    declare_site(parser)
    parser.add_argument(
        "--jobs",
        metavar="N",
        type=whole_number(0, MOST),
        default=max(len(os.sched_getaffinity(0)), 2),
        help="dumps analysed at a time; default: one for each processor, and at least 2",
    )


def declare_serve(parser: ArgumentParser) -> None:
    declare_worker(parser)
    add: Callable[..., Any] = parser.add_argument
    add(
        "--port",
        metavar="N",
        type=whole_number(0, 65535),
        default=8420,
        help="default: %(default)s",
    )
    add("--host", metavar="ADDRESS", default="127.0.0.1", help="default: %(default)s")
    add(
        "--url",
        type=url_of("http", "https"),
        help="the collector's public URL, for links in notices",
    )
    add("--tls-cert", metavar="FILE", help="serve HTTPS with this certificate chain")
    add("--tls-key", metavar="FILE", help="the certificate's key, if it is in another file")
    add("--behind-proxy", action="store_true", help="trust one proxy's X-Forwarded-* headers")
    for option, name, meaning in (
        ("--owners", "CODEOWNERS", "a CODEOWNERS file"),
        ("--config", "gdbext.ini", "noise rules for fingerprints"),
    ):
        add(
            option,
            metavar="[PROJECT=]FILE",
            type=file_of_project,
            action="append",
            default=[],
            help=f"{meaning}; default: DIR/{name}, or DIR/projects/PROJECT/{name}; repeatable",
        )

    add = parser.add_argument_group("notices").add_argument
    for option, name, value, check, meaning in (
        (
            "--webhook",
            "webhooks",
            "URL",
            url_of("http", "https"),
            "post notices as JSON to this URL",
        ),
        ("--mail", "addresses", "ADDRESS", address, "mail notices to this address"),
    ):
        add(
            option,
            dest=name,
            metavar=f"[WHOSE=]{value}",
            type=route_to(check),
            action="append",
            default=[],
            help=f"{meaning}; WHOSE is OWNER, PROJECT or PROJECT:OWNER; repeatable",
        )
    add("--smtp", metavar="URL", type=url_of("smtp", "smtps"), help="smtp[s]://[USER@]HOST[:PORT]")
    add(
        "--mail-from",
        metavar="ADDRESS",
        type=address,
        help="the sender of mail; default: gdbext@HOSTNAME",
    )

    add = parser.add_argument_group("limits").add_argument
    for option, name, meaning in (
        ("--keep", "keep", "dumps kept for each bug"),
        ("--rate", "rate", "uploads a minute, for each token and address"),
        ("--timeout", "timeout_s", "seconds to analyse one dump"),
        ("--max-upload", "max_upload", "maximum size of one upload"),
        ("--max-unpacked", "max_unpacked", "maximum size of one decompressed dump"),
        ("--max-stored", "max_stored", "maximum total size of stored dumps"),
        ("--max-memory", "max_memory", "memory limit for analysing one dump"),
    ):
        default, is_size = getattr(DEFAULTS, name), name.startswith("max")
        add(
            option,
            dest=name,
            metavar="SIZE" if is_size else "N",
            type=size if is_size else whole_number(1, MOST),
            default=default,
            help=f"{meaning}; default: {f'{default // MIB}M' if is_size else default}",
        )


def declare_token(parser: ArgumentParser) -> None:
    declare_site(parser)
    job = parser.add_mutually_exclusive_group(required=True)
    job.add_argument("--role", choices=ROLES, help="print a new token")
    job.add_argument("--list", action="store_true", help="list the tokens' ids")
    job.add_argument("--revoke", metavar="ID", help="revoke a token; give its id or the token")
    parser.add_argument(
        "--name", default="", help="the new token's user, as shown in a bug's history"
    )
    parser.add_argument(
        "--project",
        metavar="NAME",
        type=project,
        help="limit the new token, or the list, to this project; a new project is created",
    )


def declare_backup(parser: ArgumentParser) -> None:
    declare_site(parser)
    parser.add_argument(
        "-o", "--output", metavar="FILE", required=True, help="the backup; - is standard output"
    )
    parser.add_argument("--no-symbols", action="store_true", help="leave out the symbol store")


def declare_restore(parser: ArgumentParser) -> None:
    declare_site(parser)
    parser.add_argument("backup", metavar="FILE", help="what `backup` wrote; - is standard input")


ACTIONS = {
    "serve": (declare_serve, "Take uploads, analyse them, and serve the pages and symbols."),
    "worker": (declare_worker, "Analyse dumps for a collector that runs elsewhere."),
    "token": (declare_token, "Create, list and revoke tokens."),
    "backup": (declare_backup, "Copy the database and the symbols into a file, while it runs."),
    "restore": (declare_restore, "Restore a backup into a new folder and database."),
}


def declare(parser: ArgumentParser) -> None:
    add_actions(parser, ACTIONS)


def install_command() -> str:
    """It names the folder or wheel that this gdbext came from, never a package of that name."""
    from importlib import metadata

    try:
        origin = json.loads(metadata.distribution("gdbext").read_text("direct_url.json") or "{}")
    except metadata.PackageNotFoundError:
        origin = {}
    parts = urlsplit(origin.get("url", ""))
    project = unquote(parts.path) if parts.scheme == "file" else "/PATH/TO/gdbext"
    return shlex.join([sys.executable, "-m", "pip", "install", f"{project}[collector]"])


def run(args: Namespace, host: Host) -> Status:
    args.database = args.database or os.environ.get("GDBEXT_DATABASE")
    os.umask(0o077)  # all that a collector writes is private
    try:
        from gdbext.commands.collector_actions import BY_NAME

        BY_NAME[args.action](args, host)
    except ModuleNotFoundError as error:
        raise Error(
            f"the collector's extra is not installed ({error}); run: {install_command()}"
        ) from None
    return Status.DONE
