from typing import TYPE_CHECKING, Any

import click

from ckflow.cli import options

if TYPE_CHECKING:
    from ckflow.analysis.compare.explanation import Explanation, Unexplained
    from ckflow.sweep.bisecting import Answer


@click.command(epilog="Example: ckflow bisect --command ./bench --build make --good v1.0 --bad HEAD")
@options.sweep
@click.option("--good", required=True, metavar="REV", help="A commit from before the change.")
@click.option("--bad", default="HEAD", metavar="REV", help="A commit from after it. [HEAD]")
@click.option("--metric", default="", metavar="NAME", help="Follow this metric. [the first]")
@click.option("--where", multiple=True, metavar="EXPR", help="Follow this result. [the one that lost most]")
@options.experiment
@click.option("--again", is_flag=True, help="Measure even the commits that an earlier try has.")
@options.yes
def bisect(good: str, bad: str, metric: str, where: tuple[str, ...], yes: bool, **given: Any) -> None:
    """Find the commit that made a figure worse, and print it. If it cannot tell, print the range.

    With --profile, it then lists the functions that explain the change, on stderr.
    """
    from ckflow.store.experiments import Store
    from ckflow.sweep import bisecting
    from ckflow.sweep.sweep import make_sweep
    from ckflow.util.notices import log
    from ckflow.util.workspace import Workspace

    workspace, request = Workspace.find(), options.make_request(commits=[bad], **given)
    sweep = make_sweep(workspace, request)
    question = bisecting.Question(bisecting.line_of_commits(sweep, good, bad), metric, where)
    name = request.experiment or f"bisect-{question.commits[0][:8]}-{question.commits[-1][:8]}"
    dispatch = request.dispatch(options.consent(yes))
    with (
        Store(workspace).writing(name, "") as stored,
        bisecting.open_bisection(workspace, sweep, question, stored, request.redo, dispatch) as search,
    ):
        answer = search.run()
        _print_answer(answer)  # before profiling, which may be interrupted
        if answer.also_worse:
            log.warning(
                "other results are surely worse too, perhaps from other commits. To follow one, add %s",
                answer.also_worse,
            )
        if sweep.method.profile:
            _print_explanation(answer, search.explain(answer, stored.contents))


def _print_answer(answer: "Answer") -> None:
    from ckflow.sweep import bisecting
    from ckflow.util.notices import count, log

    first_bad = answer.suspects[-1]
    if len(answer.suspects) == 1:
        log.info("the first bad commit is %s: %s", bisecting.name_of(first_bad), answer.change)
        if len(first_bad.parents or ()) > 1:
            log.info("it is a merge, so the cause may be in a commit that it brought in")
        click.echo(first_bad.commit)
        return
    listed = "".join(f"\n  {bisecting.name_of(revision)}" for revision in answer.suspects[:20])
    log.warning(
        "cannot tell which of %s it is. Over them, %s.%s", count(len(answer.suspects), "commit"), answer.change, listed
    )
    click.echo(f"{answer.last_good.commit}..{first_bad.commit}")


def _print_explanation(answer: "Answer", found: "Explanation | Unexplained | None") -> None:
    """It goes to stderr, so that a script still gets only the commit."""
    from ckflow.analysis.compare.explanation import Unexplained
    from ckflow.cli.output import print_table
    from ckflow.report.text.explanation import pair_table
    from ckflow.report.text.points import SHORT_UID
    from ckflow.sweep.bisecting import name_of
    from ckflow.util.notices import log

    if found is None:
        log.warning("no profiles are compared, as a commit failed when it was measured again. Try --again.")
        return
    log.info("A is %s, and B is %s", name_of(answer.last_good), name_of(answer.suspects[-1]))
    if isinstance(found, Unexplained):
        log.warning("no profiles are compared. %s", found.reason)
        return
    old, new = (point.uid[:SHORT_UID] for point in found.pair)
    log.info("to see this again: ckflow compare %s %s --profile\n", old, new)
    print_table(pair_table(found), "table", to_stderr=True)
