"""Archives, packages and images for tests, from the real tools wherever those are small."""

import hashlib
import io
import json
import tarfile
import zipfile
from types import SimpleNamespace

from support.cores import crash
from support.tools import run, shell

LIBRARY = "__attribute__((noinline)) int read_stock(int *shelf) { return *shelf + %d; }\n"
PROGRAM = """#include <stdlib.h>
int read_stock(int *);
void *volatile cart;
int main(void) { cart = malloc(40); return read_stock(0) + 1; }
"""


def build_shop(folder, flags="-Wl,--build-id", variant=1):
    """A crash in a library, whose files are then only in `files`, by their paths at the time."""
    folder.mkdir(exist_ok=True)
    (folder / "stock.c").write_text(LIBRARY % variant)
    (folder / "shop.c").write_text(PROGRAM)
    shell(
        f"mkdir -p app/lib; gcc -g -O1 {flags} -shared -fPIC stock.c -o app/lib/libstock.so;"
        f"gcc -g -O1 {flags} shop.c -Lapp/lib -lstock -Wl,-rpath,{folder}/app/lib -o app/shop",
        folder,
    )
    core = crash(folder, folder / "app/shop")
    app = (folder / "app").rename(folder / "moved")
    return SimpleNamespace(
        core=core,
        app=app,
        home=str(folder / "app")[1:],
        program=(app / "shop").read_bytes(),
        library=(app / "lib/libstock.so").read_bytes(),
    )


def link(target, kind=tarfile.SYMTYPE):
    return SimpleNamespace(kind=kind, target=target)


FOLDER = link("", tarfile.DIRTYPE)


def tar_of(members, compression=""):
    """`members` maps names to contents, or to what `link` gives. It may also be a list of pairs."""
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode=f"w:{compression}") as archive:
        for name, content in members.items() if isinstance(members, dict) else members:
            member = tarfile.TarInfo(name)
            if isinstance(content, bytes):
                member.size = len(content)
            else:
                member.type, member.linkname = content.kind, content.target
            archive.addfile(member, io.BytesIO(content) if member.size else None)
    return packed.getvalue()


def zip_of(members, method=zipfile.ZIP_DEFLATED):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", method) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return packed.getvalue()


def _digest(content):
    return hashlib.sha256(content).hexdigest()


def docker_save(*images):
    """The members that Docker 24 and earlier write. An image is a list of layers."""
    members, manifest, first = {}, [], {}
    for number, layers in enumerate(images):
        names = []
        for layer in map(tar_of, layers):
            name = f"{_digest(layer + bytes([number, len(names)]))}/layer.tar"
            members[name] = link(f"../{first[layer]}") if layer in first else layer
            first.setdefault(layer, name)
            names.append(name)
        manifest.append({"Config": "c.json", "RepoTags": [f"shop:{number}"], "Layers": names})
    return {**members, "manifest.json": json.dumps(manifest).encode()}


def oci_layout(**platforms):
    """The members of an index of platforms, with an attestation, as buildx writes it."""
    members = {"oci-layout": b'{"imageLayoutVersion": "1.0.0"}'}

    def blob(kind, content, **more):
        content = content if isinstance(content, bytes) else json.dumps(content).encode()
        members[f"blobs/sha256/{_digest(content)}"] = content
        return {"mediaType": f"application/{kind}", "digest": f"sha256:{_digest(content)}", **more}

    def manifest(layers, name):
        platform = {"architecture": name, "os": "linux"}
        return blob("vnd.oci.image.manifest.v1+json", {"layers": layers}, platform=platform)

    layer = "vnd.oci.image.layer.v1.tar+gzip"
    manifests = [
        manifest([blob(layer, tar_of(each, "gz")) for each in layers], name)
        for name, layers in platforms.items()
    ]
    manifests.append(manifest([blob("vnd.in-toto+json", {"subject": []})], "unknown"))
    manifests.append({"digest": "sha256:" + "0" * 64, "platform": {"architecture": "not pulled"}})
    index = blob("vnd.oci.image.index.v1+json", {"manifests": manifests})
    return {**members, "index.json": json.dumps({"manifests": [index]}).encode()}


def deb_of(tree, output, compression="xz"):
    staging = output.with_suffix(".staging")
    shell(f"mkdir -p {staging}/DEBIAN {staging}/usr; cp -a {tree} {staging}/usr/shop", tree)
    fields = "Package: shop\nVersion: 1\nArchitecture: all\nMaintainer: x\nDescription: x\n"
    (staging / "DEBIAN/control").write_text(fields)
    run("chmod", "755", staging / "DEBIAN")
    run("dpkg-deb", f"-Z{compression}", "-z1", "--build", staging, output)
    return output


def rpm_of(tree, output, payload="w1.zstdio"):
    """The program has two hard links, so cpio has its content only with the second."""
    folder = output.with_suffix(".build")
    folder.mkdir()
    (folder / "shop.spec").write_text(
        "Name: shop\nVersion: 1\nRelease: 1\nSummary: x\nLicense: x\nAutoReqProv: no\n"
        "%description\n%install\nmkdir -p %{buildroot}/usr\n"
        f"cp -a {tree} %{{buildroot}}/usr/shop\ncd %{{buildroot}}/usr/shop; ln shop shop2\n"
        "%files\n/usr/shop\n"
    )
    macros = (f"_topdir {folder}", f"_binary_payload {payload}", "__os_install_post %{nil}")
    macros += (f"_dbpath {folder}/db", f"_tmppath {folder}")
    run("rpmbuild", *(f"--define={each}" for each in macros), "-bb", folder / "shop.spec")
    [built] = folder.glob("RPMS/*/*.rpm")
    return built.rename(output)


def written(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    return path
