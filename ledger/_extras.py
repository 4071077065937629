"""How to add an extra to this very installation."""

import shlex
import sys
from importlib import metadata
from importlib.util import find_spec


def how_to_install(extra: str) -> str:
    """Names the extra's packages, never this project: its source may be gone, and no registry holds it."""
    packages = _packages(extra)
    if not packages:
        return f"In a clone, run: pip install '.[{extra}]'"
    # An environment without pip is most often uv's.
    pip, uv = [sys.executable, "-m", "pip", "install"], ["uv", "pip", "install", "--python", sys.executable]
    installer = pip if find_spec("pip") else uv
    return f"To add it, run:\n  {shlex.join([*installer, *packages])}"


def _packages(extra: str) -> list[str]:
    try:
        requirements = metadata.requires("execution-ledger") or []
    except metadata.PackageNotFoundError:
        return []
    marked = (requirement.replace('"', "'").partition(";") for requirement in requirements)
    return [package.strip() for package, _, marker in marked if marker.strip() == f"extra == '{extra}'"]
