"""What Save Emails and the mail triggers add to a workflow's side panel."""

from dataclasses import replace
from datetime import date, timedelta
from typing import Any

from ingestion.actions.download_link import DOWNLOAD_LINK
from ingestion.actions.save_emails import SAVE_ALL_EMAILS, SAVE_EMAILS
from ingestion.actions.update_emails import UPDATE_EMAILS
from ingestion.saving.report import summary_of
from ingestion.triggers.email_received import EMAIL_RECEIVED_TRIGGER
from ingestion.triggers.file_received import COLUMNS, FILE_RECEIVED_TRIGGER
from ingestion.web import panel_choices
from workflows.backlog import BACKLOGS, Backlog
from workflows.handling.rows import EMAIL_COLUMNS
from workflows.models import StepRun
from workflows.web.hooks import PICKERS, Extras, Picker, register_extras

EMAILS_SHOWN = 100


def _summary(record: StepRun) -> dict[str, Any]:
    summary = summary_of(record)
    emails = summary["emails"]
    return summary | {"emails": emails[:EMAILS_SHOWN], "not_shown": len(emails[EMAILS_SHOWN:])}


def _older_than(day: date) -> dict[str, Any]:
    return {"received_to": (day - timedelta(days=1)).isoformat(), "max_emails": 1}


SAVING = Extras(
    "mail-check",
    columns=[column["name"] for column in EMAIL_COLUMNS],
    explanation="See which emails a run would save, with these settings. It changes nothing.",
    incomplete="Pick a mailbox to see what would be saved.",
    result="ingestion/dry_run.html",
    result_context=_summary,
    alone_as=SAVE_EMAILS,
)


def register() -> None:
    register_extras(DOWNLOAD_LINK, Extras("link", columns=[each["name"] for each in COLUMNS]))
    PICKERS.update(
        data_object=Picker(panel_choices.data_objects, free=True),
        folder=Picker(panel_choices.folders, free=True, slow=True),
        mailbox=Picker(panel_choices.mailboxes, empty="ingestion/no_mailbox.html"),
        received_email=Picker(panel_choices.received_emails),
        received_file=Picker(panel_choices.received_files),
    )
    register_extras(UPDATE_EMAILS, Extras("mail"))
    register_extras(SAVE_EMAILS, SAVING)
    register_extras(SAVE_ALL_EMAILS, replace(SAVING, icon="mails", alone_as=SAVE_ALL_EMAILS))
    register_extras(
        EMAIL_RECEIVED_TRIGGER,
        replace(
            SAVING,
            icon="mail",
            explanation="Try these settings on the mail that is there now. It changes nothing. "
            "Once active, the trigger takes only mail that arrives from then on.",
            subjects="received_email",
        ),
    )
    register_extras(
        FILE_RECEIVED_TRIGGER,
        Extras("file-input", [column["name"] for column in COLUMNS], subjects="received_file"),
    )
    dates = ("received_from", "received_to", "received_in_the_last_n_days")
    BACKLOGS[SAVE_EMAILS.name] = Backlog(dates, _older_than)
    BACKLOGS[SAVE_ALL_EMAILS.name] = Backlog(dates, _older_than, by_hand_too=False)
