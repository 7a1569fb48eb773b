"""The symbol store over HTTP: the debuginfod protocol to read, and PUT to publish."""

from __future__ import annotations

import filecmp
import os
import re
import tempfile
from urllib.parse import unquote

from aiohttp import web
from flask import Blueprint, g, send_file
from flask.typing import ResponseReturnValue

from gdbext.collector import builds, late_releases, projects
from gdbext.collector.intake import Refused
from gdbext.collector.settings import GIB, MIB
from gdbext.collector.web import bodies
from gdbext.collector.web.access import needs
from gdbext.collector.web.admission import admit
from gdbext.collector.web.context import CONTEXT, Context, context
from gdbext.paths import exists
from gdbext.store import inventory, labels, pieces, releases
from gdbext.store.base import BUILD_ID, key
from gdbext.store.inventory import ElfFile
from gdbext.store.sources import plain

routes = Blueprint("symbols", __name__)
publishing = web.RouteTableDef()
BY_BUILD_ID = ("debuginfo", "executable")
NAME = re.compile(r"debuginfo|executable|dwp|(units|sources|labels/[^/\0]+)\.json|source/[^\0]+")
ELF_MAX, OTHER_MAX = 32 * GIB, 64 * MIB
PATH_MAX, NAME_MAX = 3000, 255


def _key(build: str, name: str) -> str:
    if name.startswith("source/"):
        name = "source" + plain(name[len("source") :])
    parts = os.fsencode(name).split(b"/")
    fits = sum(map(len, parts)) + len(parts) < PATH_MAX and max(map(len, parts)) <= NAME_MAX
    if not (BUILD_ID.fullmatch(build.lower()) and NAME.fullmatch(name) and fits):
        raise Refused(
            404, "a symbol store has no such file; ask for buildid/ID/debuginfo or executable"
        )
    return key(build.lower(), name)


def _is_open_to(here: Context, project: str, build: str) -> bool:
    """`project` is empty for a token that is not tied to one."""
    if not project:
        return True
    with here.database.reading() as db:
        return project in projects.users_of(db, build)


def _claim(here: Context, project: str, build: str, name: str, path: str) -> bool:
    """Returns whether a tied token's file is to be stored. A project gets a build by publishing
    it first, or by sending the very file that is stored, as two projects may do with libc."""
    store = here.site.store
    is_first = not exists(store.path(key(build, "")))
    if not is_first:
        if _is_open_to(here, project, build) or name.startswith("labels/"):
            return True
        if name == releases.FILE:  # a shared build keeps the release that it has
            return False
        fullest = next(filter(exists, (store.path(key(build, each)) for each in BY_BUILD_ID)), None)
        if not (fullest and name in BY_BUILD_ID and filecmp.cmp(fullest, path, shallow=False)):
            raise Refused(
                403, "another project has published this build; use a token of that project"
            )
    with here.database.ledger() as db:
        if is_first or projects.publishers(db, build):
            projects.note_published(db, project, build)
            builds.restart_analysers(db)
        else:
            projects.note_used(db, project, [build])
    return True


@routes.get("/buildid/<build>/<path:name>", merge_slashes=False)
@needs("symbols")
def download(build: str, name: str) -> ResponseReturnValue:
    path = context().site.store.path(_key(build, name))
    # A 404 is remembered by its clients, so an error of the disk must not become one.
    if not _is_open_to(context(), g.token.project, build.lower()) or (
        not exists(path) or os.path.isdir(path)
    ):
        raise Refused(404, "this has not been published; run `gdbext symbols publish`")
    reply = send_file(path, "application/octet-stream", as_attachment=True, download_name=build)
    reply.headers["X-Debuginfod-Size"] = str(os.path.getsize(path))
    return reply


def _put(here: Context, project: str, build: str, name: str, path: str, only_first: bool) -> bool:
    """Returns whether the file was written."""
    new = inventory.inspect(path).readable() if name in BY_BUILD_ID else None
    if new and (new.defect or new.build_id != build):
        raise Refused(400, "this is not a complete ELF file with that build ID; publish it again")
    if project and not _claim(here, project, build, name, path):
        return False

    def replaces(there: ElfFile) -> bool:
        is_wrong = bool(there.defect) or there.build_id != build
        is_fuller = not new or is_wrong or new.richness >= there.richness
        return is_fuller and not only_first

    try:
        written = here.site.store.put([_key(build, name)], path, replaces)
    except (FileExistsError, IsADirectoryError, NotADirectoryError):
        raise Refused(
            409, "a file and a folder cannot share this name; rename one of the sources"
        ) from None
    here.site.store.settle()
    if name == releases.FILE and written:
        files = labels.file_names(here.site.store, build)
        with here.database.ledger() as db:
            for release in releases.in_file(path)[: releases.RELEASES_MAX]:
                late_releases.name_release(db, build, *release, files=files)
    if new:
        here.tasks.symbols_arrived(build)
    return written


@publishing.put(r"/buildid/{build}/{name:[\s\S]+}")
async def publish(request: web.Request) -> web.Response:
    project = (await admit(request, "publish")).project
    here, build = request.app[CONTEXT], request.match_info["build"].lower()
    name = unquote(request.rel_url.raw_path.split("/", 3)[3])
    _key(build, name)  # refuses a wrong name before its file is sent
    only_first = request.headers.get("If-None-Match") == "*"
    with tempfile.NamedTemporaryFile() as file:
        limit = ELF_MAX if name in (*BY_BUILD_ID, "dwp", pieces.FILE) else OTHER_MAX
        size = await bodies.receive(request, file, limit)
        written = await here.in_thread(
            size, _put, here, project, build, name, file.name, only_first
        )
    return web.Response(status=201 if written else 412 if only_first else 200)
