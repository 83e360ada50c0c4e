from collections.abc import Callable
from typing import Any

from django.db import migrations


def changing_rows(change: Callable[[Any], None]) -> migrations.RunPython:
    """A migration's operation that hands `change` the models as they are at that point."""

    def run(apps: Any, editor: Any) -> None:
        change(apps)
        if editor.connection.vendor == "postgresql":  # It alters no table with checks pending.
            editor.connection.check_constraints()

    return migrations.RunPython(run)
