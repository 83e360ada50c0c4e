import os
from contextlib import nullcontext
from pathlib import Path
from urllib.parse import unquote_to_bytes

from core.text import counted
from ingestion.models import Fate, Outcome
from ingestion.saving.filters import MailFilter
from ingestion.saving.save import Origin, save
from ingestion.saving.settings import ImportSettings
from ingestion.sources.base import SourceKind
from ingestion.sources.disk import DiskSource
from records.models import Mailbox
from workflows.engine.step import Step
from workflows.registry import Action

NAMES_SHOWN = 5


def _path(uri: str) -> Path:
    return Path(os.fsdecode(unquote_to_bytes(uri.removeprefix("file://"))))


def _import(settings: ImportSettings, step: Step) -> None:
    source = DiskSource([_path(uri) for uri in settings.paths])
    kind = SourceKind(
        "disk", "Import", lambda *_: nullcontext(source), lambda _: "", own_object="Emails - Import"
    )
    mailbox, _ = Mailbox.objects.get_or_create(kind=kind.name, connection=None)
    if not step.dry_run:
        with step.transaction():  # Nothing retries an import by itself, so there is no back-off.
            Outcome.objects.filter(ledger__folder__mailbox=mailbox, fate=Fate.FAILED).delete()
    origin = Origin(mailbox, kind)
    save(step, origin, MailFilter(), settings, quiet=not settings.trigger_workflows)
    if others := source.passed_over:
        names = ", ".join(others[:NAMES_SHOWN] + ["..."] * (len(others) > NAMES_SHOWN))
        step.warn(f"Passed over {counted(len(others), 'file')} with no mail inside: {names}")


IMPORT_EMAILS = Action(
    name="import_emails",
    label="Import",
    group="Data",
    description="Saves mail from files on this machine.",
    settings=ImportSettings,
    perform=_import,
    brings_in=True,
    # It reads any path, which is for whoever has a shell here and not for every editor.
    in_workflows=False,
)
