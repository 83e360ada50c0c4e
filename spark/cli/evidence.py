from pathlib import Path
from typing import Any

import click

from core.errors import SparkError
from core.private_files import appearing_whole, require_new
from core.text import counted
from monitoring.evidence.pack import Pack
from monitoring.evidence.scope import Wanted
from spark.cli.base import HomeCommand, json_option
from spark.cli.options import acting_user, as_option, given, options_from
from spark.cli.output import print_json, say


@click.command(cls=HomeCommand)
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@options_from(Wanted, sender="from")
@as_option
@json_option
def evidence(file: Path, acting: str | None, as_json: bool, **options: Any) -> None:
    """Write an auditor's evidence pack to FILE, a new ZIP."""
    wanted = Wanted.model_validate(given(options))
    require_new(file)
    pack = Pack(acting_user(acting), wanted)
    with appearing_whole(file) as out:
        out.writelines(pack)
    if as_json:
        print_json({"file": str(file), "emails": len(pack.scope), "problems": pack.problems})
    else:
        say(f"Wrote {counted(len(pack.scope), 'email')} to {file}.")
    if pack.problems:
        raise SparkError(
            f"The pack's problems.csv names {counted(pack.problems, 'stored file')} as missing, "
            "altered or unreadable. Restore the file store from a backup, and make the pack again."
        )


COMMANDS = [evidence]
