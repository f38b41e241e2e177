"""`anykube compat`."""

from pathlib import Path
from typing import Annotated

import typer

from anykube.cli.console import Format, console
from anykube.cli.options import OutputFormat
from anykube.errors import InputError
from anykube.text import counted

_MOST_ASSUMED = 9  # Three years of releases. A minor beyond that is more likely a typo.


def compat(
    paths: Annotated[
        list[Path],
        typer.Argument(
            metavar="PATH...",
            help="Check these manifests, charts, kustomizations, Go sources or reports of `anykube test`."
            " Give - for standard input.",
        ),
    ],
    kubernetes: Annotated[
        str | None,
        typer.Option(
            "-k",
            "--kubernetes",
            metavar="VERSIONS",
            help="Exit with 1 unless it works on all of these, such as 1.22,1.29..1.34.",
        ),
    ] = None,
    values: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE", help="Render charts with these values. You may repeat this option."),
    ] = None,
    api_versions: Annotated[
        list[str] | None,
        typer.Option(
            metavar="APIS",
            help="Let charts find these custom APIs in .Capabilities."
            " Write each as GROUP/VERSION[/KIND], with commas between them. You may repeat this option.",
        ),
    ] = None,
    dependencies: Annotated[bool, typer.Option(help="Follow Go imports into other modules.")] = True,
    ignore: Annotated[
        list[str] | None,
        typer.Option(
            metavar="PATTERN",
            help="Leave out an API, kind, field, file, Go package or client. You may use *, and repeat this option.",
        ),
    ] = None,
    format: OutputFormat = Format.TEXT,
) -> None:
    """Tell which Kubernetes versions a component works on.

    Examples:
      anykube compat deploy/ charts/agent ./cmd
      # Fail unless it works on all of these versions.
      anykube compat . -k 1.22,1.29..1.34
      anykube compat charts/agent --values production.yaml
    """
    from anykube.apis import Catalogue
    from anykube.compat import scanning
    from anykube.compat.report import Report
    from anykube.compat.verdict import judge

    catalogue = Catalogue.load()
    asked = None
    if kubernetes is not None:
        from anykube.binaries.resolver import minors_of

        asked = minors_of(kubernetes, console)
        if max(asked) > max(catalogue.minors) + _MOST_ASSUMED:
            raise InputError(
                f"1.{max(asked)} is too far ahead to judge: the catalogue ends at 1.{max(catalogue.minors)}",
                remedy=f"Upgrade anykube, or record it from a real server: anykube catalogue record -k 1.{max(asked)}",
            )
        catalogue = catalogue.through(max(asked - catalogue.minors, default=0))
    evidence = scanning.scan(
        paths, catalogue, console, helm_values=values or (), api_versions=api_versions or (), dependencies=dependencies
    )
    if not evidence.uses and not evidence.unchecked:
        custom = f", only {len(evidence.custom)} custom ones" if evidence.custom else ""
        raise InputError(
            f"there is nothing to check: found no built-in API in {counted(evidence.files, 'file')}{custom}",
            remedy="Name manifests, a chart, a kustomization, Go source, or a report of `anykube test`."
            " In a report, kubectl's reads and deletes do not count.",
        )
    scanning.leave_out(evidence, ignore or (), console)
    if not evidence.uses and not evidence.unchecked:
        raise InputError("there is nothing to check: --ignore leaves out all that was found")
    report = Report(judge(evidence, catalogue), catalogue, asked)
    text = {Format.TEXT: report.as_text, Format.JSON: report.as_json, Format.MARKDOWN: report.as_markdown}[format]()
    print(text)
    raise typer.Exit(report.exit_status)
