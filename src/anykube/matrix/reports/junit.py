"""junit.xml: a suite for each cell, with a case for the cell itself and those that its command reported."""

from collections import Counter
from collections.abc import Sequence

from anykube.matrix.reports.cases import Case, Status
from anykube.matrix.reports.findings import Findings, Setback
from anykube.matrix.results import RunResult
from anykube.text import clean, one_line

# `flakyFailure` is Maven Surefire's. CI systems that do not know it see a pass.
_TAGS = {"failed": "failure", "error": "error", "skipped": "skipped", "flaky": "flakyFailure"}


def render_junit(run: RunResult, cells: Sequence[Findings]) -> str:
    lines: list[str] = []
    total: Counter[str] = Counter()
    for cell in cells:
        own = _own_case(cell)
        cases = [own, *cell.cases, *(_unread_case(*each) for each in cell.unread.items())]
        if cell.result.allow_failure and cell.result.outcome != "skipped":
            cases = [_excuse(case) if case.failed else case for case in cases]
        counts = Counter[str](case.status for case in cases)
        total += counts
        name = _escape(cell.result.name)
        lines.append(f'<testsuite name="{name}" {_counts(counts)} time="{own.seconds:.3f}">')
        lines.append(_properties(cell))
        lines += (_element(case, name) for case in cases)
        lines.append("</testsuite>")
    head = f'<testsuites name="anykube" {_counts(total)} time="{run.seconds:.3f}">'
    return "\n".join(['<?xml version="1.0" encoding="UTF-8"?>', head, *lines, "</testsuites>\n"])


def render_cases(cases: Sequence[Case]) -> str:
    """A JUnit file of some cases as they are, such as a command might have written."""
    elements = (_testcase(case, _escape(case.group), _escape(case.name)) for case in cases)
    return "\n".join(['<?xml version="1.0" encoding="UTF-8"?>', "<testsuite>", *elements, "</testsuite>\n"])


def _own_case(cell: Findings) -> Case:
    result = cell.result
    # A cell that did not run fails the run, so it must not look like a test that chose to skip.
    status: Status = "error" if result.outcome == "skipped" else "flaky" if result.flaky else result.outcome
    message = f"flaky: passed at attempt {len(result.earlier_attempts) + 1}" if result.flaky else result.reason
    detail = "\n\n".join(map(_describe, cell.setbacks))
    return Case("anykube", "cell", result.seconds, status, one_line(message or result.label, 1000), detail)


def _describe(setback: Setback) -> str:
    words = setback.last_words
    log = f"\n\nThe end of {words.path}:\n{words.text}" if words else ""
    return f"Attempt {setback.number}: {setback.attempt.reason or setback.attempt.outcome}{log}"


def _unread_case(path: str, why: str) -> Case:
    return Case("anykube", f"read {path}", status="skipped", message=f"not read in full: {why}")


def _excuse(case: Case) -> Case:
    return Case(case.group, case.name, case.seconds, "skipped", f"allowed failure: {case.message}", case.detail)


def _element(case: Case, cell: str) -> str:
    # CI systems tell tests apart by the name, the class or both.
    group = f"{cell}.{_escape(case.group)}" if case.group else cell
    return _testcase(case, group, f"{_escape(case.name)} [{cell}]")


def _testcase(case: Case, group: str, name: str) -> str:
    start = f'<testcase classname="{group}" name="{name}" time="{case.seconds:.3f}"'
    if not (tag := _TAGS.get(case.status)):
        return f"{start}/>"
    detail = _escape(case.detail)
    if case.status == "flaky":
        detail = f"<stackTrace>{detail}</stackTrace>"
    return f'{start}><{tag} message="{_escape(case.message)}">{detail}</{tag}></testcase>'


def _properties(cell: Findings) -> str:
    result = cell.result
    values = {
        "kubernetes": result.kubernetes,
        **({"upgradedTo": result.upgraded_to} if result.upgraded_to else {}),
        "runtimeMode": result.runtime_mode,
        "cluster": result.cluster,
        "from": result.origin,
        "outcome": result.label,
    }
    elements = (f'<property name="{name}" value="{_escape(value)}"/>' for name, value in values.items() if value)
    return f"<properties>{''.join(elements)}</properties>"


def _counts(counts: Counter[str]) -> str:
    failures, errors, skipped = counts["failed"], counts["error"], counts["skipped"]
    return f'tests="{counts.total()}" failures="{failures}" errors="{errors}" skipped="{skipped}"'


def _escape(text: str) -> str:
    return clean(text).replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;").replace('"', "&quot;")
