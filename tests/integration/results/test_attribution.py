"""--measured-by and --job-url: stored only if asked, shown, and no part of what a point is."""

import msgspec
import pytest

from ckflow.report.html.data import panel_data
from ckflow.schema.attribution import Attribution
from ckflow.store.experiments import Store
from ckflow.util.errors import InputError

JOB = "https://ci.example.org/runs/7?attempt=2"


def test_it_is_stored_only_if_asked_and_keeps_no_points_apart(ckflow, points, monkeypatch, workspace):
    (unnamed,) = points("--command true -e a")
    assert not {"measured_by", "job_url"} & unnamed["source"].keys()

    monkeypatch.setenv("CKFLOW_MEASURED_BY", "nightly job")
    monkeypatch.setenv("CKFLOW_JOB_URL", JOB)
    assert points("--command true -e a") == [unnamed]
    (named,) = points("--command true -e b")
    assert (named["source"]["measured_by"], named["source"]["job_url"]) == ("nightly job", JOB)
    assert named["identity"] == unnamed["identity"]
    assert len(ckflow("compare a b --format json").json["pairs"]) == 1
    assert "nightly job" in ckflow("show point", named["uid"]).out

    monkeypatch.setenv("DEPLOY_TOKEN", "s3cr3t-t0ken-value")
    ckflow(f"replay {named['uid']} -e c --measured-by s3cr3t-t0ken-value --job-url ''")
    (stored,) = Store(workspace).open("c").points()
    assert stored.source.measured_by.startswith("[secret DEPLOY_TOKEN") and not stored.source.job_url

    points("--command 'true {n}' -s n=2 -e b --measured-by other")
    line = "show experiment points b --columns measured_by,job_url --format csv --where"
    assert ckflow(line, "measured_by == 'nightly job'").out.splitlines() == [
        "measured_by,job_url",
        f"nightly job,{JOB}",
    ]

    for url, link in ((JOB, JOB), ("javascript:alert(1)//https://a.org", None), ("https://a.org@b.org/", None)):
        strangers = msgspec.structs.replace(stored, source=msgspec.structs.replace(stored.source, job_url=url))
        assert panel_data(strangers).get("jobLink") == link


@pytest.mark.parametrize(
    "url", ["ci.example.org/7", "file:///etc/passwd", "https://me:hunter2@a.org/", "https://a.org/a b", "https://"]
)
def test_a_job_url_is_a_web_address_with_no_login(url, monkeypatch):
    monkeypatch.setenv("CKFLOW_JOB_URL", url)
    with pytest.raises(InputError, match=r"^\$CKFLOW_JOB_URL is not the address") as error:
        Attribution.asked()
    assert "hunter2" not in str(error.value)


@pytest.mark.parametrize("name", ["a\nb", "\x1b[2J", "a" * 501, "\udcff"], ids=["lines", "escape", "long", "bytes"])
def test_a_name_is_one_short_line(name):
    with pytest.raises(InputError, match=r"^--measured-by is not one line"):
        Attribution.asked(name)
