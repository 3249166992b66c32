"""The configs that we ship. The first line of each is a comment that says what it is for."""

from pathlib import Path

_PACKAGE = Path(__file__).parents[1]
# A wheel carries the checkout's configs/ as presets/.
PRESETS = _PACKAGE / "presets" if (_PACKAGE / "presets").is_dir() else _PACKAGE.parent / "configs"
_GROUPS = {"Presets": PRESETS, "Presets that check the two papers": PRESETS / "papers"}
_SUBFOLDERS = {"run": "", "sweep": "sweeps"}


def presets(kind: str) -> dict[str, Path]:
    """Those of a `run` or of a `sweep`, by name."""
    return {path.stem: path for group in _GROUPS.values() for path in _files(group, kind)}


def describe_presets(kind: str) -> list[str]:
    """A paragraph for each group, with a line for each preset."""
    width = max(map(len, presets(kind)))
    return [
        f"{title}:"
        + "".join(f"\n  {path.stem:{width}}  {_purpose(path)}" for path in _files(group, kind))
        for title, group in _GROUPS.items()
    ]


def _files(group: Path, kind: str) -> list[Path]:
    return sorted((group / _SUBFOLDERS[kind]).glob("*.yaml"))


def _purpose(path: Path) -> str:
    return path.read_text(encoding="utf-8").partition("\n")[0].removeprefix("# ")
