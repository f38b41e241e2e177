"""What users may rely on for good: the names that the manual shows, held against public_surface.txt.

A listed name must stay, and the listing must hold every name that the manual shows and no other.
UPDATE_GOLDEN=1 writes the listing anew, for you to read in the diff.
"""

import dataclasses
import inspect
import os
import re
from pathlib import Path

import pytest
import typer

import anykube
from anykube import testing
from anykube.cli.main import make_app
from anykube.config.schema import cluster_schema, matrix_schema
from anykube.suites import options as suite_options
from anykube.testing import kernel_formats, metrics, plugin, pod
from anykube.testing.plugin import fixtures

LISTING = Path(__file__).with_name("public_surface.txt")
ROOT = Path(__file__).parents[1]
# Users get these from public methods, and never name them.
RETURNED = (
    pod.Eviction,
    kernel_formats.BlockIo,
    kernel_formats.Pressure,
    kernel_formats.Stall,
    kernel_formats.Throttling,
    metrics.Sample,
)


def of_module(module):
    yield module.__name__, module.__all__
    for name in module.__all__:
        value, subject = getattr(module, name), f"{module.__name__}.{name}"
        if inspect.ismodule(value):
            yield from of_module(value)
        elif inspect.isclass(value):
            yield from of_class(subject, value)
        else:
            yield f"{subject}()", parameters(value)


def of_class(subject, cls):
    members = [name for name in vars(cls) if not name.startswith("_") or name in ("__enter__", "__add__")]
    attributes = re.findall(r"self\.([a-z]\w*) = ", inspect.getsource(cls))
    bases = [f"is:{base.__name__}" for base in cls.__bases__ if base is not object]
    fields = [name for name in getattr(cls, "__dataclass_fields__", ()) if not name.startswith("_")]
    yield subject, [*bases, *members, *attributes, *fields]
    if cls is testing.Pod:  # The only constructor that is public.
        yield f"{subject}()", parameters(cls)
    for name in members:
        if inspect.isroutine(method := getattr(cls, name)) and not name.startswith("_"):
            yield f"{subject}.{name}()", parameters(method)


def parameters(function):
    """`needs:` is one word, so that a new parameter without a default counts as a change."""
    every = [each for each in inspect.signature(function).parameters.values() if each.name != "self"]
    needed = [each.name for each in every if each.default is each.empty and "VAR" not in each.kind.name]
    yield f"needs:{','.join(needed)}"
    for position, each in enumerate(every, 1):
        place = f"{position}:" if each.kind <= each.POSITIONAL_OR_KEYWORD else ""
        yield place + str(each.replace(annotation=each.empty)).replace(" ", "_")


def of_command(subject, command):
    words = [f"needs:{sum(each.required for each in command.params)}"]
    for each in command.params:
        if each.param_type_name == "argument":
            words.append(each.metavar.replace(" ", "_"))
        else:
            words += [flag + ("" if each.is_flag else "=") for flag in (*each.opts, *each.secondary_opts)]
            usage, _ = each.get_help_record(typer.Context(command)) or ("", "")
            choices = re.findall(r"\w+(?=\|)|(?<=\|)\w+", usage)
            words += [f"{each.opts[-1]}={choice}" for choice in choices]
    subcommands = getattr(command, "commands", {})
    yield subject, [*words, *(name for name in subcommands if " " not in name)]
    for name, subcommand in subcommands.items():
        yield from of_command(f"{subject} {name}", subcommand)


class Options(list):
    def getgroup(self, *_):
        return self

    def addoption(self, *flags, **_):
        self.extend(flags)


def of_pytest_plugin():
    options = Options()
    plugin.pytest_addoption(options)
    suite_options.pytest_addoption(options)
    yield "pytest options", [spelling for name in options for spelling in (name.replace("anykube-", ""), name)]
    yield "pytest markers", [marker.partition("(")[0] for marker in plugin._MARKERS]
    names = [name for name, value in vars(fixtures).items() if type(value) is type(fixtures.cluster)]
    yield "pytest fixtures", [name for name in names if not name.startswith("_")]


def of_schema(subject, schema, definitions):
    if "$ref" in schema:
        schema = definitions[schema["$ref"].rpartition("/")[2]]
    if fields := schema.get("properties"):
        yield subject, fields
        for name, field in fields.items():
            yield from of_schema(f"{subject}.{name}", field, definitions)
    for inner in (*schema.get("anyOf", ()), schema.get("items"), schema.get("additionalProperties")):
        if isinstance(inner, dict):
            yield from of_schema(subject, inner, definitions)


def surface():
    cluster, matrix = cluster_schema(), matrix_schema()
    facts = [
        *of_module(anykube),
        *of_module(testing),
        *((cls.__name__, [field.name for field in dataclasses.fields(cls)]) for cls in RETURNED),
        *of_command("$ anykube", typer.main.get_command(make_app())),
        *of_pytest_plugin(),
        *of_schema("Cluster", cluster["definitions"]["Cluster"], cluster["definitions"]),
        *of_schema("Matrix", matrix, matrix["definitions"]),
    ]
    return {subject: list(dict.fromkeys(words)) for subject, words in facts}


def names_in_the_manual():
    """The words that it sets as code or as a heading, and the spellings that it gives by a rule."""
    pages = [ROOT / "README.md", *(page for page in ROOT.glob("docs/**/*.md") if page.name != "architecture.md")]
    code = re.findall(r"(?m)```[\s\S]*?```|`[^`]+`|^#+ .*", "\n".join(page.read_text() for page in pages))
    names = set(re.findall(r"[\w-]+", " ".join(code)))
    by_rule = ({f"anykube_{name}", name.replace("--", "--anykube-", 1), f"{name}JSON6902"} for name in names)
    return names.union(*by_rule)


def public_surface():
    shown = names_in_the_manual()

    def is_shown(subject, word):
        # Signatures, placeholders and special methods come with the name that they belong to.
        name = re.fullmatch(r"([A-Za-z-][\w-]*)(?:=.*)?", word)
        is_placeholder = subject.startswith("$") and word.isupper() and not word.startswith("-")
        return subject.endswith("()") or is_placeholder or not name or name[1] in shown

    return {subject: [word for word in words if is_shown(subject, word)] for subject, words in surface().items()}


def pairs(words_by_subject):
    return {f"{subject} | {word}" for subject, words in words_by_subject.items() for word in words}


@pytest.fixture(scope="module")
def listed():
    if os.environ.get("UPDATE_GOLDEN"):
        LISTING.write_text("".join(f"{subject} | {' '.join(words)}\n" for subject, words in public_surface().items()))
    lines = (line.partition(" | ") for line in LISTING.read_text().splitlines())
    return pairs({subject: words.split() for subject, _, words in lines})


def test_nothing_public_is_gone_or_changed(listed):
    assert "$ anykube create cluster | --workers=" in listed
    assert listed - pairs(surface()) == set()


def test_the_listing_holds_the_names_that_the_manual_shows(listed):
    assert listed == pairs(public_surface())
