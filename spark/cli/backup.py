import json
import shlex
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from django.conf import settings

from common.cli import note, say
from common.errors import SparkError
from common.text import counted
from core.accounts.actor import Actor
from spark.cli.base import HomeCommand, json_option, print_json
from spark.cli.vault import vault

if TYPE_CHECKING:
    from upkeep.backup.incremental import Added
    from upkeep.backup.restore import Restored

EXISTING = click.Path(exists=True, dir_okay=False, path_type=Path)


@click.command(cls=HomeCommand)
@click.argument("file", type=click.Path(path_type=Path))
@click.option(
    "--incremental",
    is_flag=True,
    help="FILE is a folder of backups. Add one, and write only what that lacks.",
)
@click.option(
    "--keep",
    type=click.IntRange(min=1),
    help="How many backups the folder keeps. Default: SPARK_BACKUP_KEEP, or 30.",
)
@click.option(
    "--check", is_flag=True, help="Read all that the folder has, and mend what was altered."
)
@json_option
def backup(file: Path, incremental: bool, keep: int | None, check: bool, as_json: bool) -> None:
    """Write the whole installation to FILE, but not its vault key. SPARK can keep running."""
    from upkeep.backup import create, keys
    from upkeep.backup.incremental import Added, back_up_into

    if not incremental and (keep or check or file.is_dir()):
        raise click.UsageError("A folder, --keep and --check go with --incremental.")
    made: create.Made
    if incremental:
        made = back_up_into(file, Actor.system(), keep=keep or settings.BACKUP_KEEP, check=check)
    else:
        made = create.back_up(file, Actor.system())
    if as_json:
        print_json({"file": str(file), **asdict(made), "vault_key": keys.where_it_is()})
    else:
        held = f"{counted(made.emails, 'email')} and {counted(made.stored_files, 'stored file')}"
        say(_told(made, held) if isinstance(made, Added) else f"Wrote {held} to {file}.")
    note(
        f"The encryption key is not in the backup. It is in {keys.where_it_is()}. Keep a copy of "
        "it in a file on another machine, apart from the backups: connections need it. To restore:"
        f"\n  spark restore {shlex.quote(str(file))} --vault-key-file COPY_OF_THE_KEY"
    )
    if locked := len(list(keys.locked_secrets())):
        note(f"That key does not open {counted(locked, 'secret')}. Keep their key as well.")
    if made.files_left_out:
        raise SparkError(
            f"The backup lacks {counted(made.files_left_out, 'stored file')}, missing or altered "
            "in the store. Keep your earlier backups, and run `spark verify`."
        )


def _told(added: "Added", held: str) -> str:
    lines = [f"{added.backup} holds {held}. It took {added.bytes_written / 1e6:,.1f} MB more."]
    if added.parts_mended:
        lines.append(f"Found {counted(added.parts_mended, 'altered part')} in the folder.")
    if added.backups_deleted:
        lines.append(f"Deleted {counted(added.backups_deleted, 'old backup')}.")
    return "\n".join(lines)


@click.command(cls=HomeCommand)
@click.argument("file", type=click.Path(exists=True, path_type=Path))
@click.option("--vault-key-file", type=EXISTING, help="A copy of the old home's vault-key.")
@click.option("--without-key", is_flag=True, help="Do not look for it in the old home.")
@click.option(
    "--without-damaged-files",
    is_flag=True,
    help="From a folder, restore all but the files that are missing or altered in it.",
)
@json_option
def restore(
    file: Path,
    vault_key_file: Path | None,
    without_key: bool,
    without_damaged_files: bool,
    as_json: bool,
) -> None:
    """Bring a backup into an unused home. Workflows that send come back paused.

    FILE is a tar, a folder of backups (for its latest), or a file in that folder's `backups`.
    """
    from upkeep.backup import restore as restoring

    if without_key and vault_key_file:
        raise click.UsageError("Give --vault-key-file or --without-key, not both.")
    restored = restoring.restore(
        file,
        Actor.system(),
        vault_key_file,
        seek_key=not without_key,
        without_damaged_files=without_damaged_files,
    )
    if as_json:
        facts = asdict(restored)
        print_json(facts.pop("halted") | facts)
    else:
        made = f"{restored.made_at:%Y-%m-%d %H:%M} UTC"
        say(f"Restored {counted(restored.emails, 'email')} from the backup of {made}.")
    _tell_what_is_left(restored)


def _tell_what_is_left(restored: "Restored") -> None:
    from upkeep.backup import after_restore, keys

    if restored.key_file:
        note(f"The vault key was taken from {restored.key_file}.")
    halted = restored.halted
    for name in halted.paused_workflows:
        note(f"{name} is paused. {after_restore.WHY_PAUSED}")
    for count, noun, state in (
        (len(halted.cancelled_runs), "run", "Cancelled"),
        (halted.uncertain_emails, "outgoing email", "Marked as uncertain"),
        (halted.held_notifications, "notification", "Held back"),
    ):
        if count:
            note(f"{state}: {counted(count, noun)} that may have gone out after the backup.")
    if count := restored.values_changed:
        note(f"PostgreSQL cannot hold a character in {counted(count, 'value')}: it became U+FFFD.")
    if count := restored.files_left_out:
        note(f"The backup lacked {counted(count, 'stored file')}. `spark verify` names them.")
    if count := restored.locked_secrets:
        supply = (
            "Add it to SPARK_VAULT_KEY, after a space"
            if keys.where_it_is() == "SPARK_VAULT_KEY"
            else "Run `spark vault add-key COPY_OF_THE_KEY`"
        )
        note(
            f"Without the old vault key, {counted(count, 'secret')} cannot be read. {supply}. "
            "If it is lost, connect each connection again under its old name."
        )


@vault.command("add-key")
@click.argument("file", type=EXISTING)
def add_key(file: Path) -> None:
    """Supply the vault key in FILE, after a restore without it."""
    from upkeep.backup import keys

    say(f"The key opened {counted(keys.add_key(file), 'secret')}.")


@click.command(cls=HomeCommand)
@json_option
def verify(as_json: bool) -> None:
    """Check every stored file against its hash. SPARK can keep running."""
    from upkeep.backup.verify import Verification

    verification = Verification()
    if as_json:
        click.echo('{"problems": [', nl=False)
        for number, finding in enumerate(verification):
            click.echo(", " * bool(number) + json.dumps(finding), nl=False)
        click.echo(f'], "checked": {verification.checked}}}')
    else:
        for finding in verification:
            _print_finding(finding)
        intact = verification.checked - verification.found
        say(f"Checked {counted(verification.checked, 'stored file')}: {intact:,} intact.")
    if verification.found:
        raise SparkError(
            f"Missing or altered: {counted(verification.found, 'stored file')}. "
            "Put each back from a backup, as docs/how-to/backup.md shows."
        )


def _print_finding(finding: dict[str, Any]) -> None:
    say(f"{finding['problem'].capitalize()}: {finding['sha256']}")
    for email in finding["emails"]:
        say(f"  Email {email['id']}: {email['subject']}")
    for file in finding["files"]:
        say(f"  File {file['id']}: {file['name']}")
    for delivery in finding["deliveries"]:
        say(f"  Delivery {delivery} to the Mailbox")
    for load in finding["loads"]:
        say(f"  The rows of load {load}")
    if finding["not_named"]:
        say(f"  And {finding['not_named']:,} more")


COMMANDS = [backup, restore, verify]
