"""Puts the HTML export before people who have no window: in a notebook, or as a file."""

import base64
import html
import os
import sys
import tempfile
from pathlib import Path


def has_display() -> bool:
    return any(os.environ.get(name) for name in ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM"))


def keep(page: str) -> Path:
    """Writes it to a new file, which stays, and says where."""
    with tempfile.NamedTemporaryFile("w", encoding="utf-8", prefix="fusescope-", suffix=".html", delete=False) as file:
        file.write(page)
    print(
        f"There is no window to show it in, so the recording is in {file.name}. Open that in a browser.",
        file=sys.stderr,
    )
    return Path(file.name)


def framed(page: str, svg: str) -> str:
    """The page runs in a sandbox, with no access to the notebook. The SVG lies under it, and shows where a viewer
    removes frames, as GitHub does, and Jupyter for a notebook that is not trusted."""
    picture = base64.b64encode(svg.encode()).decode()
    return (
        '<div style="position:relative;height:680px;overflow:hidden">'
        '<img alt="The graph of the model" style="max-width:100%;max-height:100%"'
        f' src="data:image/svg+xml;base64,{picture}">'
        '<iframe title="The graph of the model" sandbox="allow-scripts" allow="fullscreen"'
        ' style="position:absolute;inset:0;width:100%;height:100%;border:1px solid #8884;box-sizing:border-box"'
        f' srcdoc="{html.escape(page)}"></iframe></div>'
    )
