"""The folders on this machine that workflows may read and write."""

from pathlib import Path

from django.conf import settings

from core.errors import SparkError
from core.models import Workspace


def allowed_folders() -> list[Path]:
    """The home's `exchange` folder first, then those that an admin has listed."""
    exchange = settings.HOME / "exchange"
    exchange.mkdir(parents=True, exist_ok=True)
    listed = [line.strip() for line in Workspace.current().allowed_folders.splitlines()]
    return [folder.resolve() for folder in [exchange, *map(Path, filter(None, listed))]]


def allowed_path(given: str, field: str = "path") -> Path:
    """With its links followed. A relative path is in the `exchange` folder."""
    roots = allowed_folders()
    try:
        path = (roots[0] / given).resolve()
    except (OSError, RuntimeError, ValueError):
        raise SparkError(f"{given!r} is not a usable path.", field=field) from None
    # A listed folder that holds the home does not open up its keys and database.
    in_home = path.is_relative_to(settings.HOME) and not path.is_relative_to(roots[0])
    if in_home or not any(map(path.is_relative_to, roots)):
        raise SparkError(
            f"{given!r} is outside the folders that workflows may use: "
            f"{', '.join(map(str, roots))}. An admin can allow more under Settings.",
            field=field,
        )
    return path
