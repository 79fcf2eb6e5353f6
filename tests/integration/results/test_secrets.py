"""The values of secret variables are in nothing that is stored or passed on."""

import json

from tests.helpers.sharing import REPORT, replayed
from tests.support import median, write


def test_secrets_are_in_no_point_archive_or_report(ckflow, points, workspace, sender, tmp_path, monkeypatch):
    secret = "made-up'0123456789"
    command = 'echo "$API_TOKEN" > kept; set -x; false "$API_TOKEN"'
    monkeypatch.setenv("API_TOKEN", secret)
    (point,) = points("-e x --output kept --command", command, code=1)
    assert "[secret API_TOKEN " in point["log"]
    path = workspace.root / f"experiments/x/{point['uid']}.json"
    assert "0123456789" not in path.read_text()
    assert "output file kept holds the value of $API_TOKEN" in ckflow("export x -o a.tar").err
    write(path, json.dumps({**point, "log": f"{secret[9:]} and {secret}", "source": {}}))  # as the release stored it
    for line in ("export x -o b.tar", "export x -o b.json", "report x -o b.html"):
        ckflow(line)
        assert b"123456789 and" not in (sender / line.split()[-1]).read_bytes()


def test_a_secret_that_only_the_board_has_is_masked(points, workspace, make_sshd, tmp_path):
    board = make_sshd(path="/usr/bin:/bin BOARD_TOKEN=made-up-on-the-board")  # the rest of sshd's SetEnv line
    board.add(workspace)
    (point,) = points("-t board --command", "echo $BOARD_TOKEN; false", code=1)
    assert point["log"].startswith("[secret BOARD_TOKEN ")


def test_a_mask_is_never_run(ckflow, points, sender, send, monkeypatch):
    monkeypatch.setenv("API_TOKEN", "made-up-first-1")
    monkeypatch.setenv("OLD_TOKEN", "made-up-second-22")
    line = "-e x -s key=made-up-first-1,made-up-second-22 --command", f"printf %s {{key}} | wc -c | {REPORT}"
    first, second = points(*line)
    assert first["choices"] != second["choices"] and "made-up" not in json.dumps([first, second])
    assert [point["uid"] for point in points(*line)] == [first["uid"], second["uid"]]
    assert "putting back the value of $API_TOKEN" in ckflow("replay", first["uid"]).err
    assert median(replayed(ckflow, second), "v") == len("made-up-second-22")
    send()
    assert "sender's $API_TOKEN" in ckflow("replay --yes", first["uid"], code=2).err
