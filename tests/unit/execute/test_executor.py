"""The executor and the dispatcher's states, with sessions that follow a script."""

import contextlib
import dataclasses
import random
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import msgspec
import pytest

from ckflow.analysis.stats.summary import summarise
from ckflow.board.occupancy import Claim, Occupancy
from ckflow.board.waiting import InUse
from ckflow.execute import dispatcher, targets
from ckflow.execute.dispatcher import TargetSlot
from ckflow.execute.executor import Batching, open_executor
from ckflow.execute.sessions import GivenBack
from ckflow.execute.tally import Tally
from ckflow.execute.targets import DispatchOptions
from ckflow.reuse.resuming import ResumeIndex
from ckflow.schema.method import Method
from ckflow.schema.point import FORMAT, Point, new_uid, now
from ckflow.schema.point_parts import Source
from ckflow.schema.program import Metric, Program
from ckflow.schema.reads import Check
from ckflow.schema.requests import PointRequest, Preview, ProgramSpec
from ckflow.store.experiments import Experiment
from ckflow.util.errors import CkflowError, InputError, LinkError
from tests.support import wait_until

SPEC = ProgramSpec(Program("p", Path()))


@dataclasses.dataclass(eq=False)
class FakeSession:
    name: str
    #: Called with the number of each opening, and with each request's n. They may raise or wait.
    on_open: object = lambda _number: None
    on_measure: object = lambda _n: None
    kind: str = ""
    changed: tuple = ()
    opened: int = 0
    measured: list = dataclasses.field(default_factory=list)
    is_closed: bool = False
    aborted: threading.Event = dataclasses.field(default_factory=threading.Event)

    def open(self, turn):
        self.turn = turn
        self.opened += 1
        self.on_open(self.opened)

    def _point(self, request, status="ok"):
        figures = {"v": summarise(Metric(), [[request.config["n"]]])} if status == "ok" else {}
        name = request.spec.program.name
        return Point(
            format=FORMAT, uid=new_uid(), identity=f"{self.kind}{name}{request.config['n']}", created=now(),
            program=name, target=self.name, status=status, choices=dict(request.config), characteristics=figures,
            features={}, deps={},
        )  # fmt: skip

    def preview(self, requests):
        blanks = [self._point(request, "target_lost") for request in requests]
        by_spec = {request.spec.key: blank for request, blank in zip(requests, blanks, strict=True)}
        return Preview([blank.identity for blank in blanks], [blank.choices for blank in blanks], by_spec)

    def check(self, requests, stored):
        return [Check(["a file"] if request.config["n"] in self.changed else []) for request in requests]

    def measure(self, requests, schedule, save):
        for request in requests:
            self.on_measure(request.config["n"])
        self.measured.append([request.config["n"] for request in requests])
        return [self._points(request) for request in requests]

    def _points(self, request):
        point, parts = self._point(request), request.config.get("parts", 0)
        result = {"identity": point.identity, "uid": point.uid, "points": parts, "by": "part"}
        return [
            msgspec.structs.replace(
                point,
                uid=new_uid(),
                choices={**point.choices, "part": part},
                source=Source.from_json({"result": result}),
            )
            for part in range(parts)
        ] or [point]

    def abort(self):
        self.aborted.set()

    def close(self):
        self.is_closed = True


def fail(error=None):
    raise error or LinkError("no answer")


def requests_for(*values, spec=SPEC, **more):
    return [PointRequest(spec, {"n": n, **more}, Method()) for n in values]


@pytest.fixture
def experiment(tmp_path, monkeypatch):
    monkeypatch.setattr(dispatcher, "FIRST_PAUSE_S", 0.001)
    monkeypatch.setattr(dispatcher, "LONGEST_PAUSE_S", 0.01)
    return Experiment(tmp_path)


@pytest.fixture
def measure(experiment):
    """Gives (target, n, status) for each point, in the requests' order."""

    def call(sessions, requests, batching=None, patience_s=30, **options):
        slots = [TargetSlot(session, patience_s) for session in sessions]
        with open_executor(slots, requests, ResumeIndex(experiment), DispatchOptions(**options)) as executor:
            results = list(executor.measure(requests, batching or Batching(), Tally([]), is_last=True))
        if error := executor.never_started():
            raise error
        results.sort(key=lambda result: result.place)
        return [(point.target, point.choices["n"], point.status) for result in results for point in result.points]

    return call


def test_each_target_measures_everything_and_is_given_back_when_done(measure):
    a = FakeSession("a")
    b = FakeSession("b", on_open=lambda _: wait_until(lambda: a.is_closed))  # as if they shared a lock
    assert measure([a, b], requests_for(1, 2)) == [(name, n, "ok") for name in "ab" for n in (1, 2)]


def test_only_what_is_missing_or_changed_is_measured(measure, experiment):
    measure([FakeSession("a")], requests_for(1, 2))
    again = FakeSession("a", changed=(2,))
    assert len(measure([again], requests_for(1, 2, 3, 3))) == 4
    assert again.measured == [[2], [3]] and len(experiment.points()) == 3


def test_requests_of_two_programs_share_a_task_and_one_may_give_several_points(measure, experiment):
    requests = [*requests_for(1), *requests_for(2, spec=ProgramSpec(Program("q", Path())), parts=3)]
    first, second, third = (FakeSession("a") for _ in range(3))
    assert measure([first], requests, Batching(most=5)) == measure([second], requests)
    assert (first.measured, second.measured) == ([[1, 2]], [])
    assert sorted(point.program for point in experiment.points()) == [*"pqqq"]
    (experiment.folder / f"{experiment.points()[-1].uid}.json").unlink()
    measure([third], requests)
    assert third.measured == [[2]] and len(experiment.points()) == 4


def test_an_indivisible_batch_is_measured_whole_if_any_of_it_is_missing(measure):
    measure([FakeSession("a")], requests_for(1))
    session = FakeSession("a")
    measure([session], requests_for(1, 2), Batching(is_indivisible=True))
    assert session.measured == [[1, 2]]


def test_a_lost_target_is_opened_again_and_its_task_goes_last(measure):
    session = FakeSession("a", on_measure=lambda n: fail() if session.opened == 1 else None)
    assert {status for _, _, status in measure([session], requests_for(1, 2))} == {"ok"}
    assert (session.opened, session.measured) == (2, [[2], [1]])


def test_a_request_is_given_up_after_three_losses_and_tried_again_on_resuming(measure, experiment):
    session = FakeSession("a", on_measure=lambda n: fail() if n == 1 else None)
    assert measure([session], requests_for(1, 2)) == [("a", 1, "target_lost"), ("a", 2, "ok")]
    assert measure([FakeSession("a")], requests_for(1, 2))[0] == ("a", 1, "ok") and len(experiment.points()) == 2


def test_a_target_that_stays_away_past_its_patience_loses_the_rest(measure):
    session = FakeSession("a", lambda opened: opened > 1 and fail(), lambda n: n == 2 and fail())
    statuses = [status for _, _, status in measure([session], requests_for(1, 2, 3), patience_s=0.02)]
    assert statuses == ["ok", "target_lost", "target_lost"]


def test_the_last_working_target_is_spared_a_request_that_took_two_down(measure):
    sessions = [
        FakeSession(name, lambda opened: opened > 1 and fail(), lambda n: n == 666 and fail()) for name in "abc"
    ]
    statuses = [status for _, _, status in measure(sessions, requests_for(666, 1, 2, 3), split=True)]
    assert statuses == ["target_lost", "ok", "ok", "ok"]


def test_a_target_that_never_answers_is_an_error_unless_others_share_its_work(measure):
    def dead():
        return FakeSession("dead", on_open=lambda _: fail())

    assert measure([dead(), FakeSession("b")], requests_for(1), split=True) == [("b", 1, "ok")]
    for sessions, split in (([dead()], False), ([dead(), FakeSession("c")], False), ([dead(), dead()], True)):
        with pytest.raises(LinkError):
            measure(sessions, requests_for(1), split=split)


def test_unlike_targets_share_work_only_when_told_to(measure):
    with pytest.raises(InputError, match="a and b are not alike"):
        measure([FakeSession("a"), FakeSession("b", kind="other")], requests_for(1, 2), split=True)
    sessions = [FakeSession("a"), FakeSession("b", kind="other")]
    assert [n for _, n, _ in measure(sessions, requests_for(1, 2), split=True, unlike=True)] == [1, 2]


def test_a_full_disk_leaves_one_target_out_and_wrong_input_ends_all(measure):
    full = FakeSession("a", on_measure=lambda _: fail(CkflowError("the disk is full")))
    patient = FakeSession("b", on_measure=lambda _: wait_until(lambda: full.is_closed))
    assert measure([full, patient], requests_for(1, 2), split=True) == [("b", 1, "ok"), ("b", 2, "ok")]
    started = threading.Event()
    busy = FakeSession("a", on_measure=lambda _: started.set() or busy.aborted.wait())
    wrong = FakeSession("b", on_measure=lambda _: started.wait() and fail(InputError("wrong")))
    with pytest.raises(InputError):
        measure([busy, wrong], requests_for(3))
    assert busy.aborted.is_set() and busy.is_closed


@pytest.mark.parametrize("seed", range(10))
def test_whatever_is_lost_each_request_ends_as_exactly_one_point(measure, experiment, seed):
    chance = random.Random(seed)

    def sometimes(_):
        if chance.random() < 0.2:
            fail()

    sessions = [FakeSession(name, lambda opened: opened > 1 and sometimes(0), sometimes) for name in "abc"]
    assert [n for _, n, _ in measure(sessions, requests_for(*range(12)), split=True)] == [*range(12)]
    assert sorted(point.choices["n"] for point in experiment.points()) == [*range(12)]


class Board:
    """A board's queue, whose first has the board."""

    def __init__(self, name, *ahead):
        self.name, self.queue, self.change = name, [*ahead], threading.Condition()

    def take(self, who, turn):
        with self.change:
            if who not in self.queue:
                self.queue.append(who)
            if self.queue[0] != who:
                turn.on_busy(Occupancy(Claim(str(self.queue[0]), "experiment x", age_s=5)))
            while self.queue[0] != who:
                if turn.leave.is_set() or turn.wait_s == 0:
                    raise InUse(f"{self.name} is in use by {self.queue[0]}.")
                self.change.wait(0.005)

    def leave(self, who):
        with self.change, contextlib.suppress(ValueError):
            self.queue.remove(who)
            self.change.notify_all()


class QueuingSession(FakeSession):
    def __init__(self, board, **script):
        super().__init__(board.name, **script)
        self.board = board

    def open(self, turn):
        super().open(turn)
        self.board.take(id(self), turn)

    def close(self):
        self.board.leave(id(self))
        super().close()


@pytest.fixture
def split(experiment, monkeypatch, workspace, caplog):
    """Gives each point's target, and the closing summary. It would wait for ever for a board that is slow to open."""
    monkeypatch.setattr(targets, "WAIT_FOR_TARGETS_S", 1e9)

    def call(sessions, requests, **more):
        by_name = {session.name: session for session in sessions}
        monkeypatch.setattr(targets, "find_targets", lambda *_: [targets.Target(name) for name in by_name])
        monkeypatch.setattr(targets, "LocalSession", lambda _workspace, target, _consent: by_name[target.name])
        options = DispatchOptions(split=True, **more)
        with (
            caplog.at_level("INFO", "ckflow"),
            targets.slots_for(workspace, [], options) as slots,
            open_executor(slots, requests, ResumeIndex(experiment), options) as executor,
        ):
            results = list(executor.measure(requests, Batching(), Tally([]), is_last=True))
        if error := executor.never_started():
            raise error
        return [result.points[0].target for result in sorted(results, key=lambda result: result.place)]

    return call


def test_a_split_starts_without_a_busy_board_calls_it_busy_and_leaves_its_queue(split, caplog):
    board = Board("a", "ann")
    assert split([QueuingSession(board), FakeSession("b")], requests_for(1, 2)) == ["b", "b"]
    assert "a: no points; busy, held by ann (experiment x)\n" in caplog.text and "left out" not in caplog.text
    assert board.queue == ["ann"]


def test_a_busy_board_joins_in_its_turn_and_is_cross_checked(split, experiment):
    board = Board("a", "ann")
    late = QueuingSession(board)

    def hand_over(n):
        if n == 2:  # the point that is cross-checked has been stored
            board.leave("ann")
            wait_until(lambda: [3] in late.measured)

    assert split([late, FakeSession("b", on_measure=hand_over)], requests_for(1, 2, 3)) == ["b", "b", "a"]
    assert (late.opened, sorted(late.measured)) == (1, [[1], [3]])
    assert len(list(experiment.folder.glob("checks/*.json"))) == 1


def test_a_board_whose_turn_comes_when_no_work_is_left_goes_to_the_next_at_once(split):
    board = Board("a", "ann")
    late = QueuingSession(board)
    last = FakeSession("b", on_measure=lambda _: board.leave("ann") or wait_until(lambda: late.is_closed))
    assert split([late, last], requests_for(1)) == ["b"] and not late.measured


def test_a_board_that_joins_late_must_be_alike_too(split, caplog):
    board = Board("a", "ann")
    late = QueuingSession(board, kind="other")
    first = FakeSession("b", on_measure=lambda _: board.leave("ann") or wait_until(lambda: late.is_closed))
    assert split([late, first], requests_for(1, 2)) == ["b", "b"] and "a: no points; not like b" in caplog.text


def test_points_from_a_board_that_is_busy_now_are_not_measured_again(split):
    assert split([FakeSession("a"), QueuingSession(Board("b", "ann"))], requests_for(1)) == ["a"]
    assert split([QueuingSession(Board("a", "ann")), FakeSession("b")], requests_for(1, 2)) == ["a", "b"]


def test_past_its_wait_a_busy_board_is_left_out_which_is_an_error_unless_others_do_its_work(split, measure, caplog):
    def busy(name):
        return QueuingSession(Board(name, "ann"))

    left_out = busy("a")
    free = FakeSession("b", on_measure=lambda _: wait_until(lambda: left_out.is_closed))
    assert split([left_out, free], requests_for(1), wait_s=0) == ["b"]
    assert "a: no points; a is in use by ann" in caplog.text
    with pytest.raises(InUse):
        split([busy("a"), busy("b")], requests_for(2), wait_s=0)
    free = FakeSession("b")
    with pytest.raises(InUse, match="a is in use"):
        measure([busy("a"), free], requests_for(3), wait_s=0)
    assert free.measured == [[3]]


def test_a_silent_board_is_tried_for_as_long_as_the_others_are_busy(measure):
    busy = QueuingSession(Board("a", "ann"))
    silent = FakeSession("b", lambda opened: wait_until(lambda: len(busy.board.queue) == 2) and opened < 5 and fail())
    assert measure([busy, silent], requests_for(1), patience_s=0, split=True) == [("b", 1, "ok")]


def test_a_task_does_not_wait_with_a_board_that_was_given_back_and_is_now_busy(split, caplog):
    board = Board("a")

    def give_back(_):
        board.queue[:] = ["ann"]
        raise GivenBack

    def is_queued_again():
        with board.change:  # which is held until the dispatcher has been told
            return len(board.queue) == 2

    other = FakeSession("b", on_measure=lambda _: wait_until(is_queued_again))
    assert split([QueuingSession(board, on_measure=give_back), other], requests_for(1, 2)) == ["b", "b"]
    assert "a: no points; busy" in caplog.text


@pytest.mark.parametrize("seed", range(6))
def test_commands_that_each_hold_what_another_waits_for_all_end(tmp_path, seed):
    chance, boards = random.Random(seed), [Board(name) for name in "abc"]
    commands = [[QueuingSession(board) for board in boards] for _ in range(3)]
    for number, board in enumerate(boards):
        first, *others = (id(commands[(number + step) % 3][number]) for step in range(3))
        board.queue[:] = [first, *chance.sample(others, 2)]

    def run(sessions, is_split, folder):
        slots, requests = [TargetSlot(session, 30) for session in sessions], requests_for(*range(4))
        folder.mkdir()
        with open_executor(slots, requests, ResumeIndex(Experiment(folder)), DispatchOptions(split=is_split)) as one:
            results = list(one.measure(requests, Batching(), Tally([]), is_last=True))
        return sorted(point.choices["n"] for result in results for point in result.points if point.status == "ok")

    kinds = [seed == 0 or chance.random() < 0.5 for _ in commands]
    with ThreadPoolExecutor(3) as pool:
        measured = list(pool.map(run, commands, kinds, [tmp_path / name for name in "xyz"]))
    assert measured == [sorted([*range(4)] * (1 if is_split else 3)) for is_split in kinds]
    assert not any(board.queue for board in boards)
