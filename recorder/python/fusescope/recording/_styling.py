"""Turns Python functions that style each node and edge into the rules of a style."""

import os
from collections.abc import Callable, Mapping
from typing import Any

Style = str | os.PathLike[str] | Mapping[str, Any] | None
Styler = Callable[[dict[str, Any]], Mapping[str, Any] | None]


def with_functions(style: Style, graph: dict[str, Any], nodes: Styler | None, edges: Styler | None) -> dict[str, Any]:
    """A node also gets its layer's `path` and `class`, and an edge gets its two nodes in place of their ids."""
    if style is not None and not isinstance(style, Mapping):
        raise TypeError("With node_style or edge_style, give the style as a dict, not as a file.")
    result = {**(style or {})}
    known = graph["nodes"]
    for node in known:
        layer = node if node["kind"] == "layer" or node["parent"] is None else known[node["parent"]]
        node["path"], node["class"] = (layer["name"], layer["type"]) if layer["kind"] == "layer" else (None, None)
    if nodes is not None:
        rules = ({**own, "match": {"id": node["id"]}} for node in known if (own := nodes(node)))
        result["nodes"] = [*result.get("nodes", []), *rules]
    if edges is not None:
        rules = (
            {**own, "match": {"id": edge["from"], "kind": edge["kind"]}}
            for edge in graph["edges"]
            if (own := edges(edge | {"from": known[edge["from"]], "to": known[edge["to"]]}))
        )
        result["edges"] = [*result.get("edges", []), *rules]
    return result
