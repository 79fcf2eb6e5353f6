"""A program finds its files in the same way at home, on a worker and from an archive."""

import os
import shutil
import subprocess

import pytest

from ckflow.schema.target import Target
from tests.helpers.lab import Lab
from tests.support import median, write

VALUE = "metrics: {v: {pattern: 'v: (\\S+)', exact: true, better: higher}}\n"


def an_empty_input_folder(folder, ckflow, root):
    (folder / "empty").mkdir()
    return ["--input empty --command", """test -d empty && echo '{"v": 7}' > "$CKFLOW_RESULT\""""]


def an_input_that_a_script_finds_above_it(folder, ckflow, root):
    write(folder.parent / "above.json", '{"v": 7}')
    write(folder / "job.sh", 'cat ../above.json > "$CKFLOW_RESULT"')
    return ["--input ../above.json --command 'sh job.sh'"]


def an_input_that_is_a_link_with_another_ending(folder, ckflow, root):
    (folder / "link.json").symlink_to(write(folder / "blob", '{"v": 7}'))
    command = 'case {file} in *.json) cat {file} > "$CKFLOW_RESULT";; esac'
    return [f"-s file={folder}/link.json --command", command]


def an_env_with_a_linked_folder(folder, ckflow, root):
    write(root / "packages/table/package.yaml", "tags: [table]\nexported: true\nwhere: host\ndetect: h.py")
    write(
        root / "packages/table/h.py",
        """
        from pathlib import Path
        from ckflow.detect import Found

        def detect(search):
            paths = [path for path in search.paths if Path(path, "part/v").exists()]
            return [Found(name="table", path=path, fingerprint="1") for path in paths]
        """,
    )
    (folder / "data").mkdir()
    (folder / "data/part").symlink_to(write(folder / "elsewhere/v", "v: 7").parent)
    ckflow("detect table --path", folder / "data")
    write(folder / "p/program.yaml", VALUE + "deps: {t: {tags: [table]}}\nrun: {command: [cat, '{t}/part/v']}")
    return ["./p"]


def a_build_typed_in_a_folder_without_files(folder, ckflow, root):
    write(folder.parent / "v.json", '{"v": 7}')
    for words in ("init -q", "add v.json", "-c user.name=a -c user.email=a@example.org commit -qm a"):
        subprocess.run(["git", *words.split()], cwd=folder.parent, check=True)
    return ["--build 'cp ../v.json made' --command", 'cat made > "$CKFLOW_RESULT"']


def a_tracked_file_that_make_renews(folder, ckflow, root):
    write(folder / "Makefile", "made: a\n\tcp a made\n")
    write(folder / "a", '{"v": 7}')
    os.utime(write(folder / "made", '{"v": 1}'), (0, 1e9))
    for words in ("init -q", "add .", "-c user.name=a -c user.email=a@example.org commit -qm a"):
        subprocess.run(["git", *words.split()], cwd=folder, check=True)
    return ["--build make --command", 'cat made > "$CKFLOW_RESULT"']


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lab")
    started = Lab(folder)
    try:
        started.offer(Target("far", lock=str(folder / "lock")))
        yield started
    finally:
        started.stop()


@pytest.mark.parametrize("way", ["worker", "archive"])
@pytest.mark.parametrize(
    "case",
    [
        an_empty_input_folder,
        an_input_that_a_script_finds_above_it,
        an_input_that_is_a_link_with_another_ending,
        an_env_with_a_linked_folder,
        a_build_typed_in_a_folder_without_files,
        a_tracked_file_that_make_renews,
    ],
)
def test_it_measures_what_it_does_at_home(lab, ckflow, points, workspace, tmp_path, monkeypatch, case, way):
    folder = tmp_path / "sender/work"
    folder.mkdir(parents=True)
    monkeypatch.chdir(folder)
    line = case(folder, ckflow, workspace.root)
    (near,) = points(*line, "-e", "x")
    if way == "worker":
        (far,) = points(*line, "--scheduler", lab.address)
    else:
        monkeypatch.chdir(tmp_path)
        ckflow("export x --with-programs -o a.zip")
        ckflow("remove experiment x")
        shutil.rmtree(folder.parent)
        shutil.rmtree(workspace.root / "env/table", ignore_errors=True)
        ckflow("import a.zip")
        ckflow("replay --yes -e again", near["uid"])
        (far,) = ckflow("show experiment points again --format json").json
    assert median(far, "v") == median(near, "v") == 7


def test_a_damaged_copy_on_a_worker_is_sent_again(lab, points, tmp_path):
    write(tmp_path / "v.json", '{"v": 3}')
    line = [f"--scheduler {lab.address} --command", 'cat v.json > "$CKFLOW_RESULT"']
    points(*line)
    (copy,) = [path for path in lab.folder.glob("far-cache/received/*") if path.read_bytes() == b'{"v": 3}']
    copy.write_text('{"v": 4}')
    assert median(points(*line)[0], "v") == 3
