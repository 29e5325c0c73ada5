"""`assets`: writes out the dashboards and alert rules that the wheel carries."""

from pathlib import Path

from lakeflow_exporter._errors import UsageError

_PACKAGE = Path(__file__).parent.parent
# In a checkout they are at its top.
_HOME = _PACKAGE / "_assets" if (_PACKAGE / "_assets").is_dir() else _PACKAGE.parent.parent


def run(directory: Path) -> None:
    files = {
        directory / file.relative_to(_HOME): file.read_bytes()
        for kind in ("alerts", "dashboards")
        for file in sorted((_HOME / kind).iterdir())
    }
    try:
        if edited := [str(path) for path, content in files.items() if path.exists() and path.read_bytes() != content]:
            raise UsageError(f"{', '.join(edited)} would be overwritten: move them away, or name another directory")
        for path, content in files.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
            print(path)
    except OSError as error:
        raise UsageError(f"cannot write to {directory} ({error.strerror}): name another directory") from None
