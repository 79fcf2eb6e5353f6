"""Large files: hashed once, sent once, resumed, and refused where there is no room. Here 100 kB is large."""

import contextlib
import hashlib
import os
import random
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from ckflow.board.memory import Memory, read_memory
from ckflow.schema.target import Target, save_target
from ckflow.store.contents import ContentStore
from ckflow.store.manifests import Manifest, PackedFile
from ckflow.transport import file_cache, pieces
from ckflow.transport.file_cache import FileCache
from ckflow.transport.link import open_link
from ckflow.transport.local import LocalTransport
from ckflow.transport.room import Disk, read_disk
from ckflow.util import hashing
from ckflow.util.errors import CkflowError, LinkError, Unsupported
from ckflow.util.hashing import FileChangedError, FileVersion, sha256_of
from tests.helpers.servers import fake_phone
from tests.support import missing, write

PIECE = 64 << 10


@pytest.fixture(autouse=True)
def small_is_large(monkeypatch):
    monkeypatch.setattr(hashing, "LARGE_BYTES", 100_000)
    monkeypatch.setattr(pieces, "PIECE_BYTES", PIECE)


def made(path, size=2 * PIECE + 1000, seed=0):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(random.Random(f"{path.name} {seed}").randbytes(size))
    return path


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


class Counting:
    """A transport with only `run` and `put`. It counts what is put, and calls `before_put` with the number so far."""

    is_local = False

    def __init__(self, inner=None, before_put=lambda _: None):
        self.inner, self.before_put, self.sizes = inner or LocalTransport(), before_put, []
        self.run = self.inner.run

    def put(self, source, destination):
        self.before_put(len(self.sizes))
        self.inner.put(source, destination)
        self.sizes.append(source.stat().st_size)


def breaking_at(number):
    def before_put(so_far):
        if so_far == number:
            raise LinkError("lost")

    return before_put


@pytest.fixture
def new_cache(tmp_path):
    """Each call stands for another command that reaches the same board."""
    (tmp_path / "board").mkdir()
    return lambda **options: FileCache(Counting(**options), str(tmp_path / "board"), "board")


@pytest.fixture(params=[pytest.param(name, marks=pytest.mark.system) for name in ("ssh", "old adb")])
def link(request, workspace, tmp_path, monkeypatch):
    if request.param == "ssh":
        target = request.getfixturevalue("make_sshd")().target()
    else:
        target = fake_phone(tmp_path / "phone", monkeypatch, old=True)
        # As on Android, where the shell's user may make no hard link, and where old releases have no sha256sum.
        (tmp_path / "phone/bin/sha256sum").unlink()
        (tmp_path / "phone/bin/ln").unlink()
        refusing = f'#!/bin/sh\ncase $1 in -s*) exec {shutil.which("ln")} "$@" ;; esac; exit 1'
        write(tmp_path / "phone/bin/ln", refusing, 0o755)
    opened = open_link(target, workspace)
    with contextlib.closing(opened.transport):
        yield opened


def test_a_broken_copy_goes_on_and_the_board_keeps_one_copy(link, tmp_path):
    root, large = link.file_cache.root, made(tmp_path / "set/it's large")
    write(tmp_path / "set/sub/small", "text")
    with pytest.raises(LinkError):
        FileCache(Counting(link.transport, breaking_at(1)), root, "board").send(large)
    (partial,) = Path(root).glob("files/*/*")
    assert partial.name != large.name
    with partial.open("ab") as file:  # the next piece was cut short
        file.write(b"x" * 500)
    again = FileCache(Counting(link.transport), root, "board")
    assert again.missing_bytes([large]) == PIECE + 1000
    folder = again.send(large.parent)
    assert again.transport.sizes[:2] == [PIECE, 1000] and sum(again.transport.sizes) < PIECE + 15_000
    assert contents(folder) == contents(large.parent) and not Path(folder, large.name).is_symlink()
    assert Path(again.send(large)).samefile(Path(folder, large.name))
    assert not list(Path(root).glob("files/*.*"))
    usage = shutil.disk_usage(root)  # toybox counts the blocks that are kept for root, if root asks
    assert 0.9 * usage.free < read_disk(link.transport, root).free_bytes < 1.1 * (usage.total - usage.used)


def test_a_command_goes_on_copying_after_its_link_drops(sshd, ckflow, points, tmp_path, monkeypatch):
    large, offsets, send_piece = made(tmp_path / "large"), [], pieces.LargeCopy._send_piece

    def dropping(copy, offset):
        offsets.append(offset)
        if len(offsets) == 2:
            sshd.drop_links()
        return send_piece(copy, offset)

    monkeypatch.setattr(pieces.LargeCopy, "_send_piece", dropping)
    digest = hashlib.sha256(large.read_bytes()).hexdigest()
    (point,) = points("-t board --command", f"sha256sum large | grep {digest}")
    assert point["status"] == "ok" and offsets.count(0) == 1
    write(sshd.folder / "it's work/files/0123456789abcdef.partial/content", "part")
    ckflow("clean -t board")
    assert not list(sshd.folder.glob("it's work/files/*"))


def test_a_damaged_part_is_found_before_the_copy_gets_its_name(new_cache, tmp_path, caplog):
    large = made(tmp_path / "large")
    with pytest.raises(LinkError):
        new_cache(before_put=breaking_at(2)).send(large)
    (partial,) = tmp_path.glob("board/files/*/*")
    partial.write_bytes(bytes(2 * PIECE))
    cache = new_cache()
    assert Path(cache.send(large)).read_bytes() == large.read_bytes()
    assert cache.transport.sizes == [1000, PIECE, PIECE, 1000]


def with_tools(tmp_path, monkeypatch, **scripts):
    """Puts stand-ins for some of the board's tools first on the path."""
    for name, script in scripts.items():
        write(tmp_path / "bin" / name, f"#!/bin/sh\n{script}", 0o755)
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}:{os.environ['PATH']}")


@pytest.mark.parametrize("lacking", ["stat", "sha256sum md5sum", "stat sha256sum md5sum", "dd", "dd truncate"])
def test_a_board_with_few_tools_gets_each_content_once(new_cache, tmp_path, monkeypatch, lacking):
    tools = "stat sha256sum md5sum dd truncate wc cat rm mv ln ls mkdir chmod touch tar sh cp df sync"
    (tmp_path / "bin").mkdir()
    for name in set(tools.split()) - set(lacking.split()):
        (tmp_path / "bin" / name).symlink_to(shutil.which(name))
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    large = made(tmp_path / "set/large")
    for number in range(3):
        made(tmp_path / f"set/{number}", PIECE)
    if lacking in ("stat", "dd"):
        with pytest.raises(LinkError):
            new_cache(before_put=breaking_at(1)).send(large)
        assert new_cache().missing_bytes([large]) == PIECE + 1000
    assert contents(new_cache().send(tmp_path / "set")) == contents(tmp_path / "set")
    cache, renamed = new_cache(), Path(shutil.copy(large, tmp_path / "renamed"))
    assert Path(cache.send(renamed)).read_bytes() == large.read_bytes() and not cache.transport.sizes
    assert not list(tmp_path.glob("board/files/*.*"))


@pytest.mark.parametrize(
    ("tool", "script", "message"),
    [
        ("sha256sum", '[ "$1" ] && exit; echo out of memory >&2; exit 1', "could not check .* out of memory"),
        ("sha256sum", "exit 0", "gave no checksum"),
        ("mv", "echo read-only >&2; exit 1", "cannot copy .* read-only"),
    ],
)
def test_a_tool_that_fails_is_named_and_costs_no_copy(new_cache, tmp_path, monkeypatch, caplog, tool, script, message):
    large = made(tmp_path / "large")
    with_tools(tmp_path, monkeypatch, **{tool: script})
    with pytest.raises(CkflowError, match=message):
        new_cache().send(large)
    (tmp_path / "bin" / tool).unlink()
    cache = new_cache()
    assert Path(cache.send(large)).read_bytes() == large.read_bytes()
    assert not cache.transport.sizes and "damaged" not in caplog.text


def test_an_archive_that_could_not_be_checked_is_kept(new_cache, tmp_path, monkeypatch):
    for number in range(3):
        made(tmp_path / f"set/{number}", PIECE)
    with pytest.raises(LinkError):
        new_cache(before_put=breaking_at(2)).send(tmp_path / "set")
    with_tools(tmp_path, monkeypatch, sha256sum='[ "$1" ]')
    with pytest.raises(LinkError):
        new_cache(before_put=breaking_at(0)).send(tmp_path / "set")
    assert len(list(tmp_path.glob("board/files/*/*.tar"))) == 2


def test_files_are_linked_all_or_none_and_each_content_has_its_own_folder(tmp_path):
    cache = FileCache(LocalTransport(), str(tmp_path / "cache"), "local")
    files = {"main": made(tmp_path / "set/main", 10), "sub/data": made(tmp_path / "set/sub/data")}
    first = cache.send_tree(files, may_link=True)
    assert {name: Path(first, name).readlink() for name in files} == files
    made(files["sub/data"], seed=1)
    assert cache.send_tree(files, may_link=True) != first
    files["sub/data"] = made(tmp_path / "elsewhere")
    apart = cache.send_tree(files, may_link=True)
    assert not any(path.is_symlink() for path in Path(apart).rglob("*"))
    assert contents(apart) == {name: path.read_bytes() for name, path in files.items()}


def test_a_wrong_remembered_hash_names_no_copy_and_is_forgotten(new_cache, tmp_path):
    large = made(tmp_path / "large")
    hashing.note_sha256(large, "0" * 64)
    with pytest.raises(CkflowError, match="did not match its hash"):
        new_cache().send(large)
    assert not contents(tmp_path / "board")
    assert Path(new_cache().send(large)).read_bytes() == large.read_bytes()


@pytest.mark.parametrize("size", [3 * PIECE, PIECE + 10])
def test_a_file_that_changes_during_its_copy_is_not_kept_under_its_old_hash(new_cache, tmp_path, size):
    made(tmp_path / "set/a", PIECE + 10)
    changing = made(tmp_path / "set/b", size)
    before = contents(tmp_path / "set")
    with pytest.raises(FileChangedError, match="changed while it was being sent"):
        new_cache(before_put=lambda _: made(changing, size, seed=1)).send(tmp_path / "set")
    made(changing, size)
    assert contents(new_cache().send(tmp_path / "set")) == before


def test_a_small_file_that_changes_during_its_copy_arrives_as_it_was_hashed(new_cache, tmp_path):
    small = write(tmp_path / "small", "old")
    assert Path(new_cache(before_put=lambda _: small.write_text("new")).send(small)).read_text() == "old"


def test_only_the_parts_that_the_board_lacks_are_sent(new_cache, tmp_path):
    first, second = made(tmp_path / "one"), made(tmp_path / "two")
    new_cache().send_tree({"a": first, "b": second})
    renamed, third = Path(shutil.copy(first, tmp_path / "renamed")), made(tmp_path / "three")
    third.chmod(0o755)
    cache = new_cache()
    assert cache.missing_bytes([renamed, second, third, third]) == third.stat().st_size
    folder = cache.send_tree({"x/a": renamed, "b": second, "c": third, "d": second})
    assert sum(cache.transport.sizes) < third.stat().st_size + 15_000
    assert contents(folder) == {
        n: p.read_bytes() for n, p in {"x/a": first, "b": second, "c": third, "d": second}.items()
    }
    assert os.access(f"{folder}/c", os.X_OK) and not os.access(f"{folder}/b", os.X_OK)


def test_a_large_source_keeps_its_place_in_the_order_of_edits(tmp_path):
    files = {name: made(tmp_path / name, size) for name, size in [("a", 10), ("b", 2 * PIECE), ("c", 10)]}
    for number, path in enumerate(files.values()):
        os.utime(path, (number + 1, number + 1))
    folder = FileCache(LocalTransport(), str(tmp_path), "local").send_tree(files, keeps_time_order=True)
    a, b, c = (Path(folder, name).stat().st_mtime for name in files)
    assert a < b < c and Path(folder, "b").read_bytes() == files["b"].read_bytes()


def test_many_small_files_go_in_bounded_archives_of_which_whole_ones_are_not_sent_again(new_cache, tmp_path):
    for number in range(8):
        made(tmp_path / f"set/{number}", PIECE // 2)
    with pytest.raises(LinkError):
        new_cache(before_put=breaking_at(3)).send(tmp_path / "set")
    damaged = next(tmp_path.glob("board/files/*/*.tar"))
    damaged.write_bytes(bytes(damaged.stat().st_size))
    cache = new_cache()
    assert contents(cache.send(tmp_path / "set")) == contents(tmp_path / "set")
    assert cache.missing_bytes([tmp_path / "set"]) == 0
    assert cache.missing_bytes({path.name: path for path in tmp_path.glob("set/*")}) == 0
    assert len(cache.transport.sizes) == 2 and max(cache.transport.sizes) < 1.2 * PIECE


@pytest.mark.parametrize("seed", range(3))
def test_senders_at_once_all_get_the_whole(new_cache, tmp_path, seed):
    made(tmp_path / "set/large", 5 * PIECE + seed, seed)
    for number in range(3):
        made(tmp_path / f"set/{number}", PIECE)
    with ThreadPoolExecutor(3) as pool:
        got = list(pool.map(lambda _: contents(new_cache().send(tmp_path / "set")), range(3)))
    assert got == [contents(tmp_path / "set")] * 3


def test_a_copy_that_will_not_fit_is_refused_before_it_starts(new_cache, tmp_path, monkeypatch):
    there, first, second = (made(tmp_path / "set" / name, 200_000) for name in "abc")
    new_cache().send(there)
    monkeypatch.setattr(file_cache, "read_disk", lambda *_: Disk(300_000, False))
    cache = new_cache()
    with pytest.raises(Unsupported, match=r"need 0.5 MB more of the disk of board, which has 0.3 MB free.*clean -t"):
        cache.send(there.parent)
    assert not cache.transport.sizes
    cache.send_tree({"a": there, "b": first})
    monkeypatch.setattr(file_cache, "read_disk", lambda *_: Disk(0, False))
    monkeypatch.setenv("CKFLOW_IGNORE_ROOM", "1")
    assert Path(cache.send(second)).exists()


def test_a_folder_in_memory_is_told_from_one_on_disk():
    if " /dev/shm tmpfs " not in Path("/proc/mounts").read_text():
        missing("a tmpfs at /dev/shm")
    assert read_disk(LocalTransport(), "/dev/shm").is_in_memory
    assert read_disk(LocalTransport(), "/proc") == Disk(None, False)


MEMINFO = "MemTotal: 4000 kB\nMemFree: 100 kB\nActive(file): 20 kB\nInactive(file): 3 kB\n"
V2 = {
    "proc/self/cgroup": "0::/user/session\n",
    "sys/fs/cgroup/user/session/memory.max": "max\n",
    "sys/fs/cgroup/user/session/memory.current": "5\n",
    "sys/fs/cgroup/user/memory.max": "9000\n",
    "sys/fs/cgroup/user/memory.current": "8000\n",
    "sys/fs/cgroup/user/memory.stat": "anon 7\nfile 900\nshmem 660\ninactive_file 200\nactive_file 40\n",
}
V1_IN_A_CONTAINER = {
    "proc/self/cgroup": "5:cpu,cpuacct:/docker/1\n4:memory:/docker/1\n",
    "sys/fs/cgroup/memory/memory.limit_in_bytes": "9000\n",
    "sys/fs/cgroup/memory/memory.usage_in_bytes": "8000\n",
    "sys/fs/cgroup/memory/memory.stat": "active_file 1\ntotal_inactive_file 200\ntotal_active_file 40\n",
}


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"proc/meminfo": f"{MEMINFO}MemAvailable: 3000 kB\n"}, Memory(3000 << 10, 4000 << 10)),
        ({"proc/meminfo": MEMINFO}, Memory(123 << 10, 4000 << 10)),
        ({"proc/meminfo": MEMINFO, **V2}, Memory(1240, 9000, True)),
        ({"proc/meminfo": MEMINFO, **V1_IN_A_CONTAINER}, Memory(1240, 9000, True)),
        ({"proc/cpuinfo": ""}, None),
    ],
)
def test_the_tightest_limit_on_memory_is_found(workspace, tmp_path, files, expected):
    for name, text in files.items():
        write(tmp_path / "root" / name, text)
    assert read_memory(open_link(Target("x", sysroot=str(tmp_path / "root")), workspace)) == expected


def test_a_hook_refuses_before_any_copy_and_the_next_run_asks_again(
    sshd, workspace, points, program, tmp_path, monkeypatch
):
    meminfo = write(tmp_path / "root/proc/meminfo", f"{MEMINFO}MemAvailable: 1000 kB\n")
    save_target(workspace, sshd.target(sysroot=str(tmp_path / "root")))
    large = made(tmp_path / "large", 200_000)
    hooks = f"""
        from pathlib import Path
        def prepare(trial):
            trial.require_room(memory_bytes=900_000, files=["{large}"])
            trial.command = ["test", "-s", trial.send(Path("{large}"))]
    """
    program("hooks: hooks.py", hooks_py=hooks)
    monkeypatch.setattr("ckflow.measure.trial.read_disk", lambda *_: Disk(10**9, is_in_memory=True))
    (refused,) = points("p -t board -e x", code=1)
    assert refused["status"] == "unsupported" and not list(sshd.folder.glob("it's work/files/*/large"))
    assert "needs 1.1 MB of memory, 0.2 MB of it for files" in refused["message"]
    assert "has 1.0 MB available of 4.1 MB" in refused["message"]
    meminfo.write_text(f"{MEMINFO}MemAvailable: 2000 kB\n")
    assert [point["status"] for point in points("p -t board -e x")] == ["ok"]


@pytest.mark.parametrize(("memory", "size", "is_asked"), [(99_000, 49_000, False), (10**5, 1, True), (1, 50_000, True)])
def test_room_is_asked_for_only_if_the_memory_or_the_files_are_large(
    points, program, tmp_path, monkeypatch, memory, size, is_asked
):
    asked = []
    monkeypatch.setattr("ckflow.measure.trial.require_memory", lambda *given: asked.append(given))
    files = [str(made(tmp_path / "one", size)), str(made(tmp_path / "set/two", size).parent)]
    hooks = f"""
        def prepare(trial):
            trial.require_room(memory_bytes={memory}, files={files})
            trial.command = ["true"]
    """
    program("hooks: hooks.py", hooks_py=hooks)
    points("p")
    assert bool(asked) == is_asked


@pytest.fixture
def hashed(monkeypatch):
    """The names of the large files that have been read for their hashes."""
    names, hash_large = [], hashing._hash_large
    monkeypatch.setattr(
        hashing, "_hash_large", lambda path, version: names.append(path.name) or hash_large(path, version)
    )
    return names


def test_a_file_is_hashed_once_whatever_its_path_and_again_after_any_write(tmp_path, hashed):
    large = made(tmp_path / "large")
    (tmp_path / "link").symlink_to(large)
    expected = hashlib.sha256(large.read_bytes()).hexdigest()
    assert sha256_of(large) == sha256_of(tmp_path / "link") == expected
    hashing._digests.clear()  # as in the next command
    assert hashing.hash_file(large) == expected[:16] and hashed == ["large"]
    hashing._digests.clear()
    record = hashing._record_path(FileVersion.of(large))
    record.write_text(record.read_text().replace(expected, "0" * 64))
    assert sha256_of(large) == expected
    before = large.stat()
    os.utime(made(large, seed=1), ns=(before.st_atime_ns, before.st_mtime_ns))
    assert sha256_of(large) == hashlib.sha256(large.read_bytes()).hexdigest()


@pytest.mark.parametrize("size", [10, 2 * PIECE])
def test_a_write_that_a_files_times_cannot_show_yet_is_not_missed(tmp_path, monkeypatch, size):
    path = made(tmp_path / "file", size)
    frozen = FileVersion.of(path)._replace(changed_ns=10**12)  # whole seconds, as on FAT
    monkeypatch.setattr(FileVersion, "of", lambda _: frozen)
    monkeypatch.setattr(FileVersion, "age_s", 1.5)
    monkeypatch.setattr(hashing.time, "sleep", lambda seconds: seconds >= 2 and made(path, size, seed=1))
    sha256_of(path)
    assert sha256_of(made(path, size, seed=1)) == hashlib.sha256(path.read_bytes()).hexdigest()


def test_a_worker_hashes_what_it_receives_only_on_arrival(tmp_path, hashed):
    content = made(tmp_path / "large").read_bytes()
    digest, store = hashlib.sha256(content).hexdigest(), ContentStore(tmp_path / "received", is_cache=True)
    store.add_piece(digest, 0, content, is_last=True)
    Manifest("p", {"p/large": PackedFile(digest, len(content))}).unpack(tmp_path / "copy", store, {})
    assert sha256_of(tmp_path / "copy/p/large") == digest and not hashed
    made(store.path(digest), seed=1)
    assert not store.is_whole(digest)


def test_large_files_that_lie_together_here_are_not_copied_and_still_count(points, program, tmp_path, hashed):
    first, second = made(tmp_path / "set/a"), made(tmp_path / "set/b")
    hooks = f"""
        from pathlib import Path
        from ckflow.hooks import hash_file
        def prepare(trial):
            folder = Path(trial.send_together({{"a": Path("{first}")}}))
            trial.details["held"] = [path.name for path in folder.iterdir() if path.is_symlink()]
            (folder / "written").touch()
            trial.details["digest"] = hash_file("{second}")
            trial.command = ["true"]
    """
    program("hooks: hooks.py", hooks_py=hooks)
    sha256_of(second)
    (point,) = points("p -e x")
    assert point["details"]["held"] == ["a"] and hashed == ["b", "a"]
    assert sorted(first.parent.iterdir()) == [first, second]
    made(second, seed=1)
    assert points("p -e x")[-1]["details"]["digest"] == hashlib.sha256(second.read_bytes()).hexdigest()[:16]
