"""Measure ``rankscope report``: its cost beside a replay's, and the page in Chromium.

Usage: python benchmarks/report.py

A page is open when its figures have been drawn, counted from the start of navigation
in a running browser; it is the median of three. A redraw follows a zoom.
"""

import random
import shutil
import statistics
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from playwright.sync_api import Browser, sync_playwright
from timing import measure

from rankscope.live import saved
from rankscope.live.model import Frame, StackClass, Stacks
from rankscope.ranks import RankSet

RANKSCOPE = str(Path(sys.executable).with_name("rankscope"))
MOST_MEGABYTES, MOST_SECONDS = 10, 2
OPEN = """async () => {
    while (document.querySelector("canvas[tabindex]:not([data-drawn])"))
        await new Promise(requestAnimationFrame);
    await new Promise(requestAnimationFrame);
    return performance.now() / 1000;
}"""
REDRAW = """async () => {
    if (!document.querySelector(".lanes")) return 0;
    const start = performance.now();
    document.querySelector("[data-action=in]").click();
    await new Promise(requestAnimationFrame);
    return performance.now() - start;
}"""


def ring(ranks: int, steps: int) -> Callable[[Path], None]:
    """Times that are all different, and so compress worst."""

    def lines() -> Iterator[str]:
        rng = random.Random(1)
        for rank in range(ranks):
            for step in range(steps):
                yield f"{rank} compute {rng.randrange(100_000, 20_000_000)}\n"
                yield f"{rank} send {(rank + 1) % ranks} 0 1000\n"
                yield f"{rank} recv {(rank - 1) % ranks} 0 1000\n"
                yield f"{rank} allreduce 1 0 0\n" * (step % 25 == 24)

    return lambda path: path.write_text("".join(lines()))


def snapshot(path: Path) -> None:
    """Every rank has a stack of its own."""
    rng = random.Random(1)

    def stack(rank: int) -> StackClass:
        calls = (Frame(f"level{n}", "solver.c", rng.randint(1, 3)) for n in range(30))
        return StackClass(RankSet([rank]), (Frame("main", "main.c", 9), *calls))

    saved.save(Stacks("1", 4096, list(map(stack, range(4096))), [], []), path)


CASES = {
    "16 ranks, 4,900 actions": ring(16, 100),
    "4,096 ranks, 0.6 M actions": ring(4096, 50),
    "4,096 ranks, 3.1 M actions": ring(4096, 250),
    "4 ranks, 3.0 M actions": ring(4, 250_000),
    "4,096 distinct stacks": snapshot,
}


def cost(folder: Path, *args: object) -> str:
    seconds, mebibytes, _ = measure([RANKSCOPE, *args], folder)
    return f"{seconds:.2f} s, {mebibytes:.0f} MiB"


def in_browser(browser: Browser, path: Path) -> list[float]:
    """Return the seconds to open, the renderer's CPU seconds, and a redraw's ms."""
    runs = []
    for _ in range(3):
        page = browser.new_page(offline=True)
        page.goto(path.as_uri())
        seconds = page.evaluate(OPEN)
        session = page.context.new_cdp_session(page)
        session.send("Performance.enable")
        metrics = session.send("Performance.getMetrics")["metrics"]
        cpu = next(each["value"] for each in metrics if each["name"] == "ProcessTime")
        runs.append((seconds, cpu, page.evaluate(REDRAW)))
        page.close()
    return list(map(statistics.median, zip(*runs, strict=True)))


def main() -> None:
    print(f"Targets: under {MOST_MEGABYTES} MB, and open in {MOST_SECONDS} s\n")
    print("| Input | Page | Opens (CPU) | Redraw | `report` | `replay` | Targets |")
    print("|---|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        path = shutil.which("chromium")
        browser = playwright.chromium.launch(
            executable_path=path, args=["--disable-gpu"]
        )
        source, output = Path(folder, "input"), Path(folder, "report.html")
        for name, write in CASES.items():
            write(source)
            replay = "" if write is snapshot else cost(source.parent, "replay", source)
            report = cost(source.parent, "report", source, "-o", output)
            megabytes = output.stat().st_size / 1e6
            seconds, cpu, redraw = in_browser(browser, output)
            is_met = megabytes < MOST_MEGABYTES and seconds <= MOST_SECONDS
            cells = [name, f"{megabytes:.2f} MB", f"{seconds:.2f} s ({cpu:.2f} s)"]
            cells += [f"{redraw:.0f} ms" if redraw else "", report, replay]
            print(
                "|",
                " | ".join([*cells, "met" if is_met else "MISSED"]),
                "|",
                flush=True,
            )


if __name__ == "__main__":
    main()
