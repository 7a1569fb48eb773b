"""What `gdbext collector` does, once its options are parsed."""

from __future__ import annotations

import os
import socket
import ssl
import time
from argparse import Namespace
from typing import Callable

from gdbext.collector import tokens
from gdbext.collector.settings import Settings
from gdbext.collector.site import Site, share
from gdbext.commands.host import Host
from gdbext.errors import Error, UsageError
from gdbext.noise import NO_NOISE, load_noise
from gdbext.paths import exists
from gdbext.render.terminal import printable, table


def _site(args: Namespace) -> Site:
    os.umask(0o077)
    return Site(args.data, args.database or os.environ.get("GDBEXT_DATABASE"))


def _chosen_or_found(chosen: str | None, site: Site, name: str) -> str | None:
    return chosen or (site.path(name) if exists(site.path(name)) else None)


def _settings(args: Namespace, site: Site, url: str) -> Settings:
    config = _chosen_or_found(args.config, site, "gdbext.ini")
    as_given = {name: getattr(args, name) for name in Settings._fields if hasattr(args, name)}
    return Settings(**as_given)._replace(
        url=(args.url or url).rstrip("/"),
        noise=load_noise(config) if config else NO_NOISE,
        mail_from=args.mail_from or f"gdbext@{socket.gethostname()}",
    )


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
    from gdbext.collector import courier, owners, processes
    from gdbext.collector.tasks import Tasks
    from gdbext.collector.web import app, context, server

    if args.addresses and not args.smtp:
        raise UsageError("--mail needs a server; add --smtp smtp://HOST")
    if args.tls_key and not args.tls_cert:
        raise UsageError("--tls-key needs its certificate; add --tls-cert")
    tls = _tls(args) if args.tls_cert else None
    site = _site(args)
    processes.prepare(site)
    listener = processes.listen(args.host, args.port)
    name = f"[{args.host}]" if ":" in args.host else args.host
    url = f"{'https' if args.tls_cert else 'http'}://{name}:{listener.getsockname()[1]}"
    settings = _settings(args, site, url)
    codeowners = _chosen_or_found(args.owners, site, "CODEOWNERS")
    with site.database.ledger() as db:
        share(db, "settings", settings.encode())
        for line, reason in owners.adopt(db, codeowners):
            host.say(f"{codeowners}:{line}: skipped: {reason}; correct or remove the line")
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
    site = _site(args)
    processes.prepare(site)
    tasks = Tasks(site)
    ready = f"Analysing up to {args.jobs} dumps at a time"
    services = [lambda: processes.work(tasks, args.jobs), lambda: courier.run(site.database)]
    processes.supervise(site, services, lambda: host.say(ready))


def token(args: Namespace, host: Host) -> None:
    if not os.path.isdir(args.data) and not (args.database or os.environ.get("GDBEXT_DATABASE")):
        if not args.role:
            raise Error(f"{args.data} does not exist; give the --data of `collector serve`")
        host.say(f"Starting a new collector in {args.data}; give `collector serve` that --data.")
    with _site(args).database.writing() as db:
        if args.role:
            id, secret = tokens.create(db, args.role, printable(args.name))
        elif args.revoke and not tokens.revoke(db, printable(args.revoke)):
            raise Error("there is no such token; --list shows their ids")
        listed = tokens.every(db)
    if args.role:
        host.write(f"{secret}\n")
        host.say(f"This token is shown only now. To end it: --revoke {id}")
    elif args.list:
        rows = [("ID", "ROLE", "CREATED", "STATE", "NAME")]
        for each in listed:
            day = time.strftime("%Y-%m-%d", time.gmtime(each.created))
            rows.append(
                (each.id, each.role, day, "revoked" if each.revoked else "valid", each.name)
            )
        host.write(table(rows))


BY_NAME: dict[str, Callable[[Namespace, Host], None]] = {
    "serve": serve,
    "worker": worker,
    "token": token,
}
