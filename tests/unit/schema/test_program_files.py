import pytest

from ckflow.schema.program_file import read_program
from ckflow.util.errors import InputError

RUN = "run: {command: [echo]}\n"


def read(tmp_path, content):
    (tmp_path / "program.yaml").write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_program(tmp_path)


def test_yaml_traps_keep_their_meaning(tmp_path):
    program = read(
        tmp_path,
        RUN + "deps: {lib: {tags: [x], version: 1.10}}\nmetrics:\n"
        "choices: {fast: [yes, no], on: 1e-3, release: [1.9, 1.10], width: {default: 0.50, values: [0.5, 1.0]}}",
    )
    assert program.deps["lib"].version == "1.10"
    assert program.choices["fast"].values == ["yes", "no"]
    assert program.choices["on"].default == 0.001
    assert program.choices["release"].expand("1.10") == ["1.10"]
    assert program.choices["width"].default == 0.5


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_reads_the_same(tmp_path, encoding):
    text = f"description: café\n\n{RUN}"
    assert read(tmp_path, text.replace("\n", "\r\n").encode(encoding)) == read(tmp_path, text)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "expected a mapping"),
        (RUN + RUN, "line 2: the key 'run' appears twice"),
        (RUN + "choises: {}", "unknown key 'choises'. Did you mean 'choices'"),
        ("run: {command: [{binary}]}", "run.command.0: .* Put quotes around a placeholder"),
        ("run: {command: ['{sise}']}\nchoices: {size: 1}", "Did you mean 'size'"),
        ("run: {command: [a], timeout: soon}", "run.timeout: expected a positive number"),
        (RUN + "constraints: [n > 1]", "unknown name 'n'"),
        (RUN + "metrics: {t: {pattern: 'time'}}", "exactly one"),
        (RUN + "metrics: {t: {better: more}}", "metrics.t.better"),
        (RUN + "build: {flags: [-O2]}", "either sources or command"),
        ("run:\n\tcommand: a", "line 2"),
        ("description: caf\xe9".encode("latin-1"), "not UTF-8"),
        ("a: " + "[" * 5000, "nested"),
        ("a: &a [*a]", "aliases"),
        ("a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(9)), "aliases"),
        (" " * (2 << 20), "larger than"),
        ("a: !!python/object/apply:os.getcwd []", "constructor"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_a_bad_file_is_named_with_its_cause(tmp_path, content, cause):
    with pytest.raises(InputError, match=cause) as error:
        read(tmp_path, content)
    assert "program.yaml" in error.value.message
