"""summary.md, for a pull request or a job summary. Users' text is always set as code."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from anykube.matrix.reports.directory import Tail, failed_prepare
from anykube.matrix.reports.findings import Findings, Row, tests_across, worst_first
from anykube.matrix.results import RunResult
from anykube.text import clean, code, duration, fenced, html_code, one_line

# In bytes. Together they leave a workflow room for words of its own within GitHub's 65,536 characters.
_CELLS, _NOTES, _TESTS, _PODS, _LOGS = 20_000, 6_000, 10_000, 6_000, 18_000
_MARKS = {"passed": "✅", "flaky": "🔁", "allowed": "⚠️", "failed": "❌", "error": "💥", "skipped": "⏭️", "missing": "❓"}


def render_markdown(run: RunResult, cells: Sequence[Findings], report: Path) -> str:
    blocks = [f"## {_MARKS['failed' if run.exit_status else 'passed']} {run.verdict}", _table(cells)]
    if troubled := tests_across(cells)[0]:
        lines = (_test(row, cells) for row in troubled)
        blocks += ["### Tests that failed", _fit(lines, len(troubled), _TESTS, "tests")]
    if pods := list(_unhealthy_pods(cells)):
        blocks += ["### Unhealthy pods", _fit(pods, len(pods), _PODS, "pods")]
    if notes := list(_notes(cells)):
        blocks += ["### Notes", _fit(notes, len(notes), _NOTES, "notes")]
    if logs := list(_logs(run, cells, report)):
        blocks += ["### Logs", _fit(logs, len(logs), _LOGS, "logs")]
    return "\n\n".join(block.rstrip() for block in blocks) + "\n"


def _fit(items: Iterable[str], count: int, room: int, what: str) -> str:
    kept: list[str] = []
    for item in items:
        if (room := room - len(item.encode()) - 1) < 0:
            kept.append(f"\nLeft out: {count - len(kept):,} of {count:,} {what}. See `index.html` in the report.")
            break
        kept.append(item)
    return "\n".join(kept)


def _table(cells: Sequence[Findings]) -> str:
    rows = list(map(_row, cells))
    if sum(len(row.encode()) + 1 for row in rows) > _CELLS:
        rows = list(map(_row, worst_first(cells)))
    head = "| Cell | Kubernetes | Outcome | Tests | Cluster | Command | Reason |\n|---|---|---|---|--:|--:|---|\n"
    return head + _fit(rows, len(rows), _CELLS, "cells")


def _row(cell: Findings) -> str:
    result = cell.result
    ran = sum(case.status != "skipped" for case in cell.cases)
    failed = sum(case.failed for case in cell.cases)
    columns = (
        code(result.name),
        code(result.versions),
        f"{_MARKS[cell.tone]} {result.label}",
        f"{failed} of {ran} failed" if failed else f"{ran} passed" if ran else "",
        duration(result.cluster_seconds),
        duration(result.command_seconds),
        code(result.remark),
    )
    return f"| {' | '.join(columns)} |"


def _test(row: Row, cells: Sequence[Findings]) -> str:
    names: dict[str, list[str]] = {"failed": [], "allowed": [], "flaky": []}
    for cell, case in zip(cells, row.cases, strict=True):
        if case and (tone := cell.tone_of(case)) in names:
            names[tone].append(cell.result.name)
    words = {"failed": "failed", "allowed": "failed (allowed)", "flaky": "flaky"}
    where = "; ".join(f"{words[tone]} on {_some(each)}" for tone, each in names.items() if each)
    return f"- {code(row.name)}{f' in {code(row.group)}' if row.group else ''}: {where}"


def _unhealthy_pods(cells: Sequence[Findings]) -> Iterator[str]:
    for result in (cell.result for cell in worst_first(cells)):
        for pod in result.unhealthy_pods:
            yield f"- {code(pod.label)} on {code(result.name)}: {code(pod.why, 500)}"


def _notes(cells: Sequence[Findings]) -> Iterator[str]:
    for cell in cells:
        for path, why in cell.unread.items():
            yield f"- The JUnit file {code(path)} was not read in full: {code(why)}"
    for result in (cell.result for cell in cells):
        if result.origin == "source":
            why = f": {code(result.origin_detail)}" if result.origin_detail else ""
            yield f"- {code(result.name)} ran a Kubernetes built from source{why}"
        if result.changed_files:
            yield f"- Tracked files changed while {code(result.name)} ran: {_some(result.changed_files)}"
        for name in result.kept_clusters:
            yield f"- The cluster of {code(result.name)} was kept as {code(name)}"


def _logs(run: RunResult, cells: Sequence[Findings], report: Path) -> Iterator[str]:
    if prepare := failed_prepare(report, run, 4000):
        yield _fold(prepare, None)
    for cell in worst_first(cells):
        for setback in reversed(cell.setbacks):
            reason = setback.attempt.reason or ""
            if setback.last_words:
                yield _fold(setback.last_words, reason)
            elif "\n" in reason and not prepare:  # A compiler's error, say, of which the table has one line.
                yield _fold(Tail(cell.result.name, clean(reason)[-4000:], is_cut=False), None)


def _fold(log: Tail, reason: str | None) -> str:
    text = "\n".join(log.text.split("\n")[-40:])
    title = ": ".join(html_code(one_line(each, 200)) for each in (log.path, reason) if each)
    return f"<details><summary>{title}</summary>\n\n{fenced(text)}\n\n</details>\n"


def _some(names: Sequence[str], most: int = 6) -> str:
    return ", ".join(map(code, names[:most])) + (f" and {len(names) - most} more" if len(names) > most else "")
