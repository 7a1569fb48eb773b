"""What `gdbext collector` does, once its options are parsed."""

from __future__ import annotations

import glob
import os
import re
import socket
import ssl
import time
from argparse import Namespace
from typing import Callable

from gdbext.collector import tokens
from gdbext.collector.settings import ANY_PROJECT, DEFAULT_PROJECT, PROJECT_NAME, Project, Settings
from gdbext.collector.site import Site, share
from gdbext.commands import collector_backup
from gdbext.commands.host import Host
from gdbext.errors import Error, UsageError
from gdbext.noise import NO_NOISE, load_noise
from gdbext.paths import exists
from gdbext.render.terminal import plural, printable, table


def _files(chosen: list[tuple[str, str]], site: Site, name: str) -> dict[str, str]:
    """Each project's file of this name."""
    found = {DEFAULT_PROJECT: site.path(name)} if exists(site.path(name)) else {}
    for path in sorted(glob.glob(f"{glob.escape(site.folder)}/projects/*/{name}")):
        folder = os.path.dirname(path)
        if not re.fullmatch(PROJECT_NAME, project := os.path.basename(folder).lower()):
            raise Error(f"{folder} is not a valid project name; rename it")
        found[project] = path
    return {**found, **dict(chosen)}


def _project(args: Namespace, name: str, config: str | None) -> Project:
    webhooks, addresses = (
        tuple((owner, place) for project, owner, place in routes if project == name)
        for routes in (args.webhooks, args.addresses)
    )
    return Project(name, load_noise(config) if config else NO_NOISE, webhooks, addresses)


def _settings(args: Namespace, site: Site, url: str) -> Settings:
    configs = _files(args.config, site, "gdbext.ini")
    others = {*configs, *(route[0] for route in args.webhooks + args.addresses)} - {DEFAULT_PROJECT}
    default = _project(args, DEFAULT_PROJECT, configs.get(DEFAULT_PROJECT))
    as_given = {name: getattr(args, name) for name in Settings._fields if hasattr(args, name)}
    return Settings(**as_given)._replace(
        url=(args.url or url).rstrip("/"),
        noise=default.noise,
        webhooks=default.webhooks,
        addresses=default.addresses,
        mail_from=args.mail_from or f"gdbext@{socket.gethostname()}",
        projects=tuple(_project(args, name, configs.get(name)) for name in sorted(others)),
    )


def _adopt(args: Namespace, site: Site, settings: Settings, host: Host) -> None:
    """Shares the settings with the workers, and brings the stored bugs in line with them."""
    from gdbext.collector import owners, projects, regroup

    codeowners = _files(args.owners, site, "CODEOWNERS")
    with site.database.ledger() as db:
        share(db, "settings", settings.encode())
        for name in {*codeowners, *(each.name for each in settings.projects)} - {ANY_PROJECT}:
            projects.ensure(db, name)
        for name in projects.every(db):
            for line, reason in owners.adopt(db, name, path := codeowners.get(name)):
                host.say(f"{path}:{line}: skipped: {reason}; correct or remove the line")
            regroup.adopt_rules(db, name, settings.of_project(name).noise, host.say)


def _tls(args: Namespace) -> ssl.SSLContext:
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    try:
        tls.load_cert_chain(args.tls_cert, args.tls_key)
    except OSError as error:
        raise Error(
            f"cannot use the certificate: {error.strerror}; "
            "give --tls-cert and --tls-key files in PEM form that belong together"
        ) from None
    return tls


def serve(args: Namespace, host: Host) -> None:
    from gdbext.collector import courier, old_minidumps, processes
    from gdbext.collector.tasks import Tasks
    from gdbext.collector.web import app, context, server

    if args.addresses and not args.smtp:
        raise UsageError("--mail needs a server; add --smtp smtp://HOST")
    if args.tls_key and not args.tls_cert:
        raise UsageError("--tls-key needs its certificate; add --tls-cert")
    tls = _tls(args) if args.tls_cert else None
    site = Site(args.data, args.database)
    processes.prepare(site)
    listener = processes.listen(args.host, args.port)
    name = f"[{args.host}]" if ":" in args.host else args.host
    url = f"{'https' if args.tls_cert else 'http'}://{name}:{listener.getsockname()[1]}"
    settings = _settings(args, site, url)
    _adopt(args, site, settings, host)
    if count := old_minidumps.blank_all(site.database, settings):
        host.say(f"Blanked the environment and command line in {plural(count, 'stored minidump')}.")
    tasks = Tasks(site)
    here = context.Context(tasks, settings, args.behind_proxy)
    application = app.create(here)

    def web() -> None:
        server.run(here, application, listener, tls)

    def work() -> None:
        listener.close()
        processes.work(tasks, args.jobs)

    def notify() -> None:
        listener.close()
        courier.run(site.database)

    services = [web, work, notify] if args.jobs else [web]
    processes.supervise(site, services, lambda: host.say(f"Listening on {url}"))


def worker(args: Namespace, host: Host) -> None:
    from gdbext.collector import courier, processes
    from gdbext.collector.tasks import Tasks

    if not args.jobs:
        raise UsageError("a worker with --jobs 0 would do nothing; give 1 or more")
    site = Site(args.data, args.database)
    processes.prepare(site)
    tasks = Tasks(site)
    ready = f"Analysing up to {args.jobs} dumps at a time"
    services = [lambda: processes.work(tasks, args.jobs), lambda: courier.run(site.database)]
    processes.supervise(site, services, lambda: host.say(ready))


def token(args: Namespace, host: Host) -> None:
    if not os.path.isdir(args.data) and not args.database:
        if not args.role:
            raise Error(f"{args.data} does not exist; give the --data of `collector serve`")
        host.say(f"Starting a new collector in {args.data}; give `collector serve` that --data.")
    with Site(args.data, args.database).database.writing() as db:
        if args.role:
            id, secret = tokens.create(db, args.role, printable(args.name), args.project or "")
        elif args.revoke and not tokens.revoke(db, printable(args.revoke)):
            raise Error("there is no such token; --list shows their ids")
        listed = [each for each in tokens.every(db) if args.project in (None, each.project)]
    if args.role:
        host.write(f"{secret}\n")
        host.say(f"This token is shown only once. To revoke it: --revoke {id}")
    elif args.list:
        rows = [("ID", "ROLE", "CREATED", "STATE", "PROJECT", "NAME")]
        for each in listed:
            day = time.strftime("%Y-%m-%d", time.gmtime(each.created))
            state = "revoked" if each.revoked else "valid"
            rows.append((each.id, each.role, day, state, each.project or "(any)", each.name))
        host.write(table(rows))


BY_NAME: dict[str, Callable[[Namespace, Host], None]] = {
    "serve": serve,
    "worker": worker,
    "token": token,
    "backup": collector_backup.backup,
    "restore": collector_backup.restore,
}
