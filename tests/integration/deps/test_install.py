import functools
import hashlib
import http.server
import io
import platform
import sys
import tarfile
import threading
import urllib.request
import zipfile

import pytest

from ckflow.deps import install
from ckflow.nn.formats.tflite_export import tflite_bytes
from ckflow.nn.mobilenets.generated import generate_graph
from ckflow.util.workspace import BUNDLED
from tests.support import start, wait_until, write


class Handler(http.server.SimpleHTTPRequestHandler):
    def do_GET(self):
        if self.path not in ("/short.tgz", "/stalls.tgz"):
            return super().do_GET()
        self.send_response(200)
        self.send_header("Content-Length", "1000000")
        self.end_headers()
        self.wfile.write(b"x" * 500_000)
        return self.path == "/stalls.tgz" and self.rfile.read(1)

    def log_message(self, *_):
        pass


@pytest.fixture
def site(tmp_path, own_cache, monkeypatch):
    def open_locally(url, original=urllib.request.urlopen, **options):
        assert url.startswith("http://127.0.0.1:"), "tests download only from their own server"
        return original(url, **options)

    monkeypatch.setattr(urllib.request, "urlopen", open_locally)
    (tmp_path / "site").mkdir()
    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(Handler, directory=tmp_path / "site"))
    threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
    yield f"http://127.0.0.1:{server.server_port}"
    server.shutdown()


def pack(path, files):
    with tarfile.open(path, "w:gz") as tar:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
    return hashlib.sha256(path.read_bytes()).hexdigest()


def recipe(workspace, url, checksum=""):
    text = f"tags: [table]\nfile: '*.tbl'\ninstall: {{url: '{url}', sha256: '{checksum}'}}"
    write(workspace.root / "packages/table/package.yaml", text)


def leftovers(cache):
    return [path for path in cache.glob("installed/table/*") if path.suffix != ".lock"]


def test_only_yes_starts_a_download(ckflow, workspace, program, site, tmp_path, own_cache):
    recipe(workspace, f"{site}/t.tgz", pack(tmp_path / "site/t.tgz", {"d/a.tbl": b"1"}))
    program("deps: {data: {tags: [table]}}\nrun: {command: [cat, '{data}']}")
    assert "ckflow install table" in ckflow("run p", code=1).err
    assert not leftovers(own_cache)
    ckflow("run p --yes --repetitions 1")
    assert len(leftovers(own_cache)) == 1


@pytest.mark.parametrize(
    ("name", "checksum", "cause", "code"),
    [
        ("t.tgz", "0" * 64, "has the sha256", 1),
        ("absent.tgz", "", "not found", 1),
        ("short.tgz", "", "closed early", 1),
        ("escapes.tgz", "", "not safe", 2),
        ("text.tgz", "", "damaged", 2),
    ],
)
def test_a_failed_install_leaves_nothing(ckflow, workspace, site, tmp_path, own_cache, name, checksum, cause, code):
    pack(tmp_path / "site/t.tgz", {"a.tbl": b"1"})
    pack(tmp_path / "site/escapes.tgz", {"a.tbl": b"1", "../../out.tbl": b"1"})
    write(tmp_path / "site/text.tgz", "<html>")
    recipe(workspace, f"{site}/{name}", checksum)
    assert cause in ckflow("install table", code=code).err
    assert not leftovers(own_cache)
    assert not list(workspace.root.glob("env/table*"))


def test_a_killed_install_is_never_mistaken_for_a_whole_one(ckflow, workspace, site, own_cache):
    recipe(workspace, f"{site}/stalls.tgz")
    process = start("install", "table")
    wait_until(lambda: list(own_cache.glob("installed/table/.*/stalls.tgz")))
    process.kill()
    process.communicate()
    assert "found no table" in ckflow("detect table", code=1).err


@pytest.mark.parametrize("source", ["conda: [table]", "pip: [table]", "wheel: table", "sdist: table"])
def test_a_python_without_pip_is_told_how_to_get_it(ckflow, workspace, own_cache, monkeypatch, source):
    for module in ("pip", "rattler"):
        monkeypatch.setitem(sys.modules, module, None)
    write(workspace.root / "packages/table/package.yaml", f"tags: [table]\nfile: '*.tbl'\ninstall: {{{source}}}")
    said = ckflow("install table", code=1).err
    assert "has no pip" in said and "ensurepip" in said
    assert not leftovers(own_cache)


def test_the_mobilenet_recipe_installs_a_variant(ckflow, workspace, site, tmp_path):
    name = "mobilenet_v1_0.25_128"
    pack(tmp_path / f"site/{name}.tgz", {f"./{name}.tflite": tflite_bytes(generate_graph(1, 0.25, 128))})
    bundled = (BUNDLED / "packages/mobilenet_v1/package.yaml").read_text()
    origin = "https://storage.googleapis.com/download.tensorflow.org/models/mobilenet_v1_2018_08_02"
    assert origin in bundled
    write(workspace.root / "packages/mobilenet_v1/package.yaml", bundled.replace(origin, site))
    (env,) = ckflow("install mobilenet-v1 -s multiplier=0.250 -s resolution=128 --format json").json
    assert env["name"] == "mobilenet-v1-0.25-128-float32"


def test_the_imagenette_recipe_uses_the_validation_half(ckflow, workspace, site, tmp_path):
    images = ["train/n01440764/a", "train/n01440764/b", "train/n01440764/c", "val/n01440764/d", "val/n03888257/e"]
    archive = tmp_path / "site/imagenette2-160.tgz"
    pack(archive, {f"imagenette2-160/{name}.JPEG": name.encode() for name in images})
    text = (BUNDLED / "packages/imagenette/package.yaml").read_text()
    text = text.replace("e793b78cc4c9e9a4ccc0c1155377a412", f"'{hashlib.md5(archive.read_bytes()).hexdigest()}'")
    assert "https://s3.amazonaws.com/fast-ai-imageclas" in text
    write(
        workspace.root / "packages/imagenette/package.yaml",
        text.replace("https://s3.amazonaws.com/fast-ai-imageclas", site),
    )
    (env,) = ckflow("install imagenette --format json").json
    assert ckflow("show env --format json", env["name"]).json["facts"] == {"images": 2}


def wheel(folder, name, code, requires=""):
    tag = f"py3-none-manylinux_2_17_{platform.machine()}"
    with zipfile.ZipFile(folder / f"{name}-1.5-{tag}.whl", "w") as archive:
        archive.writestr(f"{name}.py", code)
        archive.writestr(
            f"{name}-1.5.dist-info/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.5\n{requires}"
        )
        archive.writestr(f"{name}-1.5.dist-info/WHEEL", f"Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: {tag}\n")
        archive.writestr(f"{name}-1.5.dist-info/RECORD", "")


@pytest.mark.slow
@pytest.mark.parametrize("needed", ["alone", "helper"])
def test_pip_fetches_dependencies_only_if_needed_and_a_wheel_once(
    ckflow, workspace, own_cache, tmp_path, monkeypatch, needed
):
    monkeypatch.setattr(install, "_newest", {})
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path))
    wheel(tmp_path, "alone", "", "Requires-Dist: helper\n")
    wheel(tmp_path, "helper", "")
    recipes = {
        "api": f"file: {needed}.py\ninstall: {{pip: [alone], try_alone: true}}",
        "library": "file: alone.py\ninstall: {wheel: 'alone==1.*'}",
        "other": "file: alone.py\ninstall: {wheel: 'alone==1.50.*'}",
    }
    for name, text in recipes.items():
        write(workspace.root / f"packages/{name}/package.yaml", f"tags: [{name}]\n{text}")
    ckflow("install api")
    assert bool(list(own_cache.rglob("helper.py"))) == (needed == "helper")
    if needed == "alone":
        next(tmp_path.glob("alone-*.whl")).unlink()
    ckflow("install library")
    assert len(list(own_cache.rglob("helper.py"))) == (needed == "helper")
    assert "cannot download" in ckflow("install other", code=1).err


@pytest.mark.slow
def test_a_source_package_is_verified_and_unpacked_and_its_setup_is_not_run(
    ckflow, workspace, own_cache, tmp_path, monkeypatch
):
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path))
    archive, mark = tmp_path / "table-1.5.tar.gz", tmp_path / "setup ran"
    pack(archive, {"table-1.5/setup.py": f"open({str(mark)!r}, 'w')".encode(), "table-1.5/a.tbl": b"1"})
    recipe = workspace.root / "packages/table/package.yaml"
    text = "tags: [table]\nfile: '*.tbl'\ninstall: {{sdist: table=={}, sha256: '{}'}}"
    write(recipe, text.format("1.6", ""))
    assert "no such source package" in ckflow("install table", code=1).err
    write(recipe, text.format("1.5", "0" * 64))
    assert "has the sha256" in ckflow("install table", code=1).err
    write(recipe, text.format("1.5", hashlib.sha256(archive.read_bytes()).hexdigest()))
    ckflow("install table")
    assert list(own_cache.rglob("a.tbl")) and not mark.exists()


def test_a_source_package_comes_from_the_index_that_pip_is_set_to(
    ckflow, workspace, own_cache, site, tmp_path, monkeypatch
):
    archive = tmp_path / "site/table-1.5.tar.gz"
    pack(archive, {"table-1.5/a.tbl": b"1"})
    write(tmp_path / "site/simple/table/index.html", f'<a href="../../{archive.name}">{archive.name}</a>')
    # The environment wins over the file, and another command's section does not count.
    settings = f"[global]\nindex-url = {site}/none\nextra-index-url = {site}/none\n[install]\nno-index = yes\n"
    monkeypatch.setenv("PIP_CONFIG_FILE", str(write(tmp_path / "pip.conf", settings)))
    monkeypatch.setenv("PIP_INDEX_URL", f"{site}/simple")
    monkeypatch.delenv("PIP_NO_INDEX", raising=False)
    recipe = "tags: [table]\nfile: '*.tbl'\ninstall: {sdist: table==1.5}"
    write(workspace.root / "packages/table/package.yaml", recipe)
    ckflow("install table")
    assert list(own_cache.rglob("a.tbl"))
