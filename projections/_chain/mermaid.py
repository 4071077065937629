"""A chain as a Mermaid flowchart."""

from projections._chain.nodes import ChainNode
from projections._display.inert import line
from projections._history.people import who


def write(nodes: list[ChainNode]) -> str:
    names = {node.id: f"n{number}" for number, node in enumerate(nodes)}
    rows = [f'{names[node.id]}["{_label(node)}"]' for node in nodes]
    rows += (f"{names[cause]} --> {names[node.id]}" for node in nodes for cause in node.causes)
    if troubled := [names[node.id] for node in nodes if node.failure_layer or node.blamed_by]:
        rows += ("classDef trouble stroke:#c62828,stroke-width:3px", f"class {','.join(troubled)} trouble")
    return "".join(["flowchart TD\n", *(f"    {row}\n" for row in rows)])


def _label(node: ChainNode) -> str:
    parts = (
        node.agent if node.kind == "run" else None,
        node.kind == "action" and " ".join(filter(None, (node.tool, node.target))),
        node.status,
        node.failure_layer and f"{node.failure_layer} layer",
        node.summary,
        node.inferred and "inferred",
        *(
            f"evaluated by {who(e.evaluator, e.authenticated)}" + ("" if e.score is None else f", {e.score:g}")
            for e in node.evaluations
        ),
        *(f"missed goal attributed to this by {who(e.evaluator, e.authenticated)}" for e in node.blamed_by),
    )
    return f"{node.kind}: " + " · ".join(_escaped(part) for part in parts if part)


def _escaped(text: str) -> str:
    """All but letters, digits and a few harmless marks become Mermaid's entity codes."""

    def harmless(index: int, c: str) -> bool:
        # Between two letters, an underscore is not Markdown's emphasis.
        inside = 0 < index < len(shown) - 1 and shown[index - 1].isalnum() and shown[index + 1].isalnum()
        return (c.isalnum() and c != "ﬂ") or c in " ,./-" or (c == "_" and inside)

    shown = line(text, 80)
    return "".join(c if harmless(index, c) else f"#{ord(c)};" for index, c in enumerate(shown))
