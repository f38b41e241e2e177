"""kind reads a file's first document and drops the rest in silence. We refuse them."""

from anykube.config.documents import Document
from anykube.config.formats import read_config
from anykube.config.old_formats import KIND_V1ALPHA2
from anykube.config.own_format import ANYKUBE_V1
from anykube.config.writing import in_todays_form, to_yaml
from anykube.config.yaml_tree import Tree


def refuse_extra_documents(document: Document, extras: list[Tree]) -> None:
    nodes = [tree for tree in extras if _kind(tree) == "Node"]
    for tree in extras:
        if _kind(tree) != "Node":
            document.reading.problems.add(tree.place, "a config is one YAML document, and another one starts here")
    if nodes:
        document.reading.problems.add(
            nodes[0].place,
            "a node is not a document of its own, but an entry of `nodes`. Did you mean this config?\n\n"
            + _what_was_meant(document, nodes),
        )


def _what_was_meant(document: Document, nodes: list[Tree]) -> str:
    place, fields = document.root.place, _body(document.root)
    listed = fields["nodes"].children() if "nodes" in fields else []
    fields["nodes"] = Tree([*listed, *(Tree(_body(node), node.place) for node in nodes)], place)
    api_version, kind = (KIND_V1ALPHA2, "Config") if _kind(document.root) == "Config" else (ANYKUBE_V1, "Cluster")
    root = Tree({"apiVersion": Tree(api_version, place), "kind": Tree(kind, place)} | fields, place)
    meant = Document(root, document.folder)
    config = read_config(meant)
    # Migrating would drop the fields that have mistakes of their own.
    return in_todays_form(config) if meant.is_sound(()) else to_yaml(root.data())


def _kind(tree: Tree) -> object:
    return tree.value["kind"].value if isinstance(tree.value, dict) and "kind" in tree.value else None


def _body(tree: Tree) -> dict[str, Tree]:
    fields = tree.value if isinstance(tree.value, dict) else {}
    return {key: value for key, value in fields.items() if key not in ("apiVersion", "kind")}
