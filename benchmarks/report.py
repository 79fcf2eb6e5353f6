"""Opening and filtering a report of 5,000 points in Chromium: python -m benchmarks.report"""

import itertools
import random
import shutil
import statistics
import time

from playwright.sync_api import sync_playwright

from benchmarks.harness import CKFLOW, in_turn, print_rows, scratch_workspace, seconds
from ckflow.store.experiments import Store
from ckflow.store.points import encode_point
from tests.helpers.made import made_point

# What the first frame draws is on screen by the time the third begins.
PAINTED = "async () => { for (let frame = 0; frame < 3; frame++) await new Promise(requestAnimationFrame); }"
FILTER = f"""async (text) => {{
    const start = performance.now(), input = document.getElementById("filter");
    input.value = text;
    input.dispatchEvent(new Event("input"));
    await ({PAINTED})();
    return performance.now() - start;
}}"""
FILTERS = ["ms>1", "threads=4", "top1>0.5", "board-2", ""]


def write_points(experiment) -> None:
    chance = random.Random(0)
    for board, threads, tile, size in itertools.product(range(5), (1, 2, 4, 8), range(1, 11), range(32, 801, 32)):
        ms = size * (1 + board / 3) * (1 + abs(tile - 6) / 9) / threads**0.7
        samples = [ms * chance.gauss(1, 0.02) for _ in range(10)]
        choices = {"threads": threads, "tile": tile, "size": size}
        point = made_point(samples, choices, round(0.8 - 12 / size - tile / 200, 3), target=f"board-{board}")
        (experiment.folder / f"{point.uid}.json").write_bytes(encode_point(point))


def main() -> None:
    with scratch_workspace() as workspace, sync_playwright() as playwright:
        write_points(Store(workspace).create("large"))
        report, empty = workspace.root / "report.html", workspace.root / "empty.html"
        writing = seconds([*CKFLOW, "report", "large", "-o", report])
        empty.write_text("<!doctype html><p>empty")
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        filtering = {text: [] for text in FILTERS}

        def opening(path) -> float:
            with browser.new_page(viewport={"width": 1280, "height": 900}) as page:
                start = time.perf_counter()
                page.goto(path.as_uri())
                page.evaluate(PAINTED)
                taken = time.perf_counter() - start
                if path == report:
                    for text in FILTERS:
                        filtering[text].append(page.evaluate(FILTER, text))
                return taken

        times = in_turn({"open s": lambda: opening(report), "empty page s": lambda: opening(empty)}, 5)
        medians = [statistics.median(own) for own in filtering.values()]
        row = {"MB": report.stat().st_size / 1e6, "write s": writing, **times}
        print_rows([{**row, "speed ratio": times["empty page s"] / times["open s"], "slowest filter ms": max(medians)}])


if __name__ == "__main__":
    main()
