from dataclasses import asdict

import typer

from anykube.cli.options import OutputFormat, Workers
from anykube.cli.output import Format, print_rows

_MARKS = {"ok": "ok", "note": "note", "warning": "WARNING", "problem": "PROBLEM"}


def doctor(workers: Workers = 2, format: OutputFormat = Format.TEXT) -> None:
    """Check that this machine can run clusters, and say how to mend what it lacks."""
    from anykube.cluster.host.survey import survey

    findings = survey(minor=None, nodes=1 + workers).findings
    if format is Format.TEXT:
        for finding in findings:
            print(f"{_MARKS[finding.status]:8}{finding.check}: {finding.detail}")
            if finding.remedy:
                print(f"{'':10}{finding.remedy}")
    else:
        print_rows([asdict(finding) for finding in findings], format)
    raise typer.Exit(int(any(finding.status == "problem" for finding in findings)))
