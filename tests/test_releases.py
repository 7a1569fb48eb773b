"""`symbols publish --release` gives each report of those builds its release."""

import functools
import subprocess
from http.server import SimpleHTTPRequestHandler

import pytest

from support.collector import slim_core
from support.servers import http_server
from support.tools import gdbext, report, run

COMMIT = "9f2c41d07a3be8159f2c41d07a3be8159f2c41d0"


class Product:
    """A program that stays the same, and two versions of its library."""

    def __init__(self, folder):
        self.folder, self.cores = folder, {}
        (folder / "app.c").write_text("int price(int *); int main(void) { return price(0); }")
        for version in (1, 2):
            (folder / "lib.c").write_text(f"int price(int *p) {{ return *p + {version}; }}")
            run("gcc", "-g", "-shared", "-fPIC", "lib.c", "-o", "libprice.so", cwd=folder)
            run(
                "gcc",
                "-g",
                "app.c",
                "-L.",
                "-lprice",
                "-Wl,-rpath,$ORIGIN",
                "-o",
                "app",
                cwd=folder,
            )
            self.cores[version] = folder / f"core{version}"
            self.cores[version].write_bytes(slim_core(folder / "app"))
            (folder / str(version)).mkdir()
            for name in ("app", "libprice.so"):
                (folder / name).rename(folder / str(version) / name)

    def publish(self, version, store, *options, only="", status=0):
        built = self.folder / str(version) / only
        return gdbext("symbols", "publish", built, "--to", store, *options, status=status)


@pytest.fixture(scope="module")
def product(tmp_path_factory):
    return Product(tmp_path_factory.mktemp("product"))


def test_reports_name_the_release_from_a_folder_and_from_its_copy(product, tmp_path):
    store, copy, core = tmp_path / "store", tmp_path / "copy", product.cores[1]
    product.publish(1, store)
    assert "release" not in report(core, "--symbols", store)
    gdbext("symbols", "publish", store, "--to", copy)
    product.publish(1, store, "--release", "shop@1.0 é", "--commit", COMMIT)
    product.publish(1, store, "--release", "shop@1.0 é")
    gdbext("symbols", "publish", store, "--to", copy)
    assert report(core, "--symbols", copy)["release"] == {"name": "shop@1.0 é", "commit": COMMIT}
    saved = gdbext("report", core, "--symbols", store, "--format", "json").stdout
    for shown in (gdbext("report", core, "--symbols", store), gdbext("report", "-", input=saved)):
        assert f"  release shop@1.0 é, commit {COMMIT}\n" in shown.stdout


def test_a_library_decides_between_releases_of_one_program(product, tmp_path):
    store, asked = tmp_path / "store", []

    class Handler(SimpleHTTPRequestHandler):
        def log_request(self, *_):
            asked.append(self.path)

    with http_server(functools.partial(Handler, directory=store)) as url:
        env = {"DEBUGINFOD_URLS": url, "DEBUGINFOD_CACHE_PATH": tmp_path / "cache", "no_proxy": "*"}
        for version in (1, 2):
            product.publish(version, store, "--release", f"1.{version}")
            assert report(product.cores[version], env=env)["release"] == {"name": f"1.{version}"}
        asked.clear()
        for version, core in product.cores.items():
            for options in ((), ("--offline",), ("--offline", "--symbols", store)):
                assert report(core, *options, env=env)["release"] == {"name": f"1.{version}"}
    assert not [path for path in asked if "releases" in path]


def test_a_librarys_own_release_counts_only_if_the_program_has_none(product, tmp_path):
    product.publish(1, tmp_path, "--commit", COMMIT, only="libprice.so")
    assert report(product.cores[1], "--symbols", tmp_path)["release"]["name"] == COMMIT
    for name in ("1.0", "1.1"):
        product.publish(1, tmp_path, "--release", name, only="app")
    assert report(product.cores[1], "--symbols", tmp_path)["release"] == {"name": "1.0"}


@pytest.mark.parametrize("wrong", ["--release=", "--release=a\tb", "--commit=a b", "--commit="])
def test_a_bad_release_is_refused(product, tmp_path, wrong):
    assert " takes " in product.publish(1, tmp_path, wrong, status=2).stderr


def test_jobs_that_publish_to_a_folder_at_once_keep_every_release(product, tmp_path):
    command = ("gdbext", "symbols", "publish", product.folder / "1/app", "--to", tmp_path)
    jobs = [subprocess.Popen([*command, "--release", str(number)]) for number in range(6)]
    assert [job.wait() for job in jobs] == [0] * 6
    (file,) = tmp_path.glob("buildid/*/source/.gdbext-releases")
    assert sorted(file.read_text().split()) == list("012345")
