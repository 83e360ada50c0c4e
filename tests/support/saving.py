"""Save Emails in the test's own process."""

from datetime import UTC, datetime, timedelta
from unittest.mock import patch

from core import prepared
from ingestion.actions.save_emails import SAVE_ALL_EMAILS, SAVE_EMAILS
from ingestion.email_objects import EmailRecordOutput
from ingestion.saving.summary import summary_of
from records.models import SavedEmail
from tests.support.actors import acting
from tests.support.mail import make_email
from vaults.models import Connection, Vault
from workflows.runs.control import run_action

MONDAY = datetime(2026, 3, 2, 6, tzinfo=UTC)


class RunFailed(Exception):
    pass


class Saved(dict):
    """A save's summary, read as attributes."""

    __getattr__ = dict.__getitem__

    @property
    def subjects(self):
        return [email["subject"] for email in self.emails]


def summary(run):
    step = run.steps.get()
    if not step.result:
        raise RunFailed(run.error)
    return Saved(summary_of(step), run=run)


def save_emails(mailbox="ops", *, all=False, dry_run=False, user=None, **settings):
    action = SAVE_ALL_EMAILS if all else SAVE_EMAILS
    chosen = action.settings(mailbox=mailbox, **settings)
    return summary(run_action(action, chosen, dry_run=dry_run, actor=acting(user)))


def fails_to_save():
    """Within it, every email is too large to be saved."""
    return patch("ingestion.saving.matching.MAX_BYTES", 1)


def records():
    """The current records as they are exported, oldest first."""
    emails = SavedEmail.objects.current().order_by("received")
    return [EmailRecordOutput.of(email).data for email in emails]


def connect_imap(account, name="ops", *, vault=None, password=None, **config):
    usual = {"host": account.host, "port": account.imap_port, "security": "none"}
    known = prepared.first(lambda name: Connection.objects.filter(name=name), name)
    connection = known or Connection(name=name, kind="imap")
    connection.vault = vault or Vault.default()
    connection.config = usual | {"user": account.user} | config
    connection.secret = {"password": password or account.password}
    connection.save()
    return connection


class Inbox:
    """An account that is connected as `ops`. Each email arrives a minute after the last."""

    def __init__(self, account):
        self.account = account
        self.connection = connect_imap(account)
        self._clock = MONDAY

    def receive(self, subject="NAV", *, at=None, folder="INBOX", raw=None, **content):
        self._clock += timedelta(minutes=1)
        return self.account.deliver(
            raw or make_email(subject, **content), at or self._clock, folder
        )

    def through(self, proxy, **config):
        connect_imap(self.account, port=proxy.port, **config)
        return proxy
