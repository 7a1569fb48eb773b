"""A C++ service's crashes, one project of a collector, and a check of all that it has counted."""

import itertools
import json
from collections import Counter
from urllib.parse import urlencode

from gdbext.collector import tokens
from gdbext.collector.labels import label_of
from support.collector import slim_core, variant
from support.servers import wait_until
from support.tools import PROGRAMS, gdbext, run

FORM = {"Content-Type": "application/x-www-form-urlencoded"}
_numbers = itertools.count()


class Orders:
    """One build, shipped stripped. `shift` moves its lines, as an edit above them would."""

    def __init__(self, folder, name="orders", shift=0, flags=()):
        (folder / "src").mkdir(parents=True)
        (folder / "bin").mkdir()
        source = (PROGRAMS / "collector" / "orders.cc").read_text()
        (folder / "src" / "orders.cc").write_text("\n" * shift + source)
        self.program, self.shipped, self._cores = folder / "bin" / name, folder / name, {}
        run("g++", "-g", *flags, folder / "src" / "orders.cc", "-o", self.program)
        run("strip", self.program, "-o", self.shipped)

    def core(self, bug):
        if bug not in self._cores:
            self._cores[bug] = slim_core(self.shipped, bug)
        return variant(self._cores[bug], next(_numbers))


class Team:
    """Does all with an admin token that is tied to its project."""

    def __init__(self, collector, project):
        self.collector, self.project = collector, project
        with collector.database.writing() as db:
            self.token = tokens.create(db, "admin", "Ana", project)[1]

    def ask(self, path, method="GET", body=None, headers=None):
        return self.collector.ask(method, path, self.token, body, headers)

    def get(self, path):
        reply = self.ask(path)
        assert reply.status == 200, reply
        return reply

    def publish(self, build, *options, status=0):
        arguments = ("publish", build.program, "--sources", *options, "--to", self.collector.url)
        return gdbext("symbols", *arguments, env={"GDBEXT_TOKEN": self.token}, status=status)

    def settle(self):
        def is_idle():
            return not any(each["waiting"] for each in self.get("/api/projects").json["projects"])

        wait_until(is_idle, "the analyses")

    def send(self, dump, version="", **context):
        """Returns the crash, once it is grouped."""
        query = urlencode({"version": version, **context}, doseq=True)
        id = self.ask(f"/api/dumps?{query}", "POST", dump).json["id"]
        self.settle()
        return self.get(f"/api/crashes/{id}").json

    def act(self, id, action, status=303, **fields):
        """Returns the bug that a browser would be shown next."""
        reply = self.ask(f"/bugs/{id}/{action}", "POST", urlencode(fields), FORM)
        assert reply.status == status, reply
        return reply.headers.get("Location", "").rpartition("/")[2]

    def bug(self, id):
        return self.get(f"/api/bugs/{id}").json

    def found(self, query=""):
        return [bug["id"] for bug in self.get(f"/api/bugs?{query}").json["bugs"]]

    def crashes(self, query=""):
        return [each["id"] for each in self.get(f"/api/crashes?{query}").json["crashes"]]

    def story(self, id):
        return [(each["who"], each["event"], each["text"]) for each in self.bug(id)["history"]]


def told(collector, inbox, project):
    """(event, bug, where) of the project's notices, once all are sent."""

    def is_sent():
        return "gdbext_unsent_notices 0" in collector.get(f"/metrics?project={project}").text

    wait_until(is_sent, "the notices")
    posts = (post for post in inbox.posts if post["project"] == project)
    return sorted((post["event"], post["bug"], post["path"]) for post in posts)


def audit(collector):
    """All that is derived from the crashes' rows must agree with them."""
    with collector.database.snapshot() as db:
        columns = "bug, site, path, version, machine, tags, crashed"
        crashes = db.rows(f"SELECT {columns} FROM crashes WHERE bug <> ''")
        wanted = Counter()
        for bug, site, path, version, machine, tags, _ in crashes:
            facets = {"site": site, "path": path, "version": version}
            facets.update({"machine": machine} if machine else {})
            facets.update({f"tag:{key}": value for key, value in json.loads(tags or "{}").items()})
            wanted.update((bug, *facet) for facet in facets.items())
        counted = db.rows(
            "SELECT bug, facet, value, count FROM tallies WHERE SUBSTR(bug, 1, 7) <> 'project' "
            "AND facet NOT IN ('day', 'release', 'tag', 'user', 'environment')"
        )
        assert {tuple(key): count for *key, count in counted} == wanted
        labels = set(db.rows("SELECT label, crash FROM labels"))
        for id, project, site, version in db.rows(
            "SELECT id, project, site, version FROM crashes WHERE bug <> ''"
        ):
            assert (label_of(project, "site", site), id) in labels
            assert ((label_of(project, "version", version), id) in labels) == bool(version)
        assert set(db.rows("SELECT bug, id FROM sites")) == {row[:2] for row in crashes}
        assert set(db.rows("SELECT site, id FROM paths")) == {row[1:3] for row in crashes}
        assert set(db.column("SELECT home FROM sites")) == set(db.column("SELECT id FROM bugs"))
        assert not db.rows(
            "SELECT id FROM dumps JOIN crashes USING (id) WHERE dumps.bug <> crashes.bug"
        )
        assert not db.rows("SELECT * FROM redirects WHERE bug NOT IN (SELECT id FROM bugs)")
        for id, merged_into, example, *figures in db.rows(
            "SELECT id, merged_into, (SELECT 1 FROM examples WHERE bug = id), count, machines, "
            "first_seen, last_seen FROM bugs"
        ):
            own = [row for row in crashes if row[0] == id]
            assert example and bool(own) != bool(merged_into)
            if own:
                times, machines = [row[6] for row in own], {row[4] for row in own} - {""}
                assert figures == [len(own), len(machines), min(times), max(times)]
