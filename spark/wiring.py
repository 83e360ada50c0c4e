"""All that SPARK comes with, and how it and the apps in SPARK_APPS are installed."""

from collections.abc import Iterable, Mapping
from typing import Any

from django.core.exceptions import ImproperlyConfigured

from common.registry import Registry
from core.events import EVENT_KINDS, EventKind
from files.events import FILE_RECEIVED
from ingestion.actions import save_emails
from ingestion.actions.download_link import DOWNLOAD_LINK
from ingestion.actions.update_emails import UPDATE_EMAILS
from ingestion.email_objects import EMAIL
from ingestion.events import EMAIL_HELD, EMAIL_SAVED
from ingestion.triggers.email_received import EMAIL_RECEIVED_TRIGGER, WATCH_MAILBOX
from ingestion.triggers.file_received import FILE_RECEIVED_TRIGGER
from ingestion.triggers.mailbox_check import CHECK_MAILBOX
from ingestion.web.pickers import PICKERS as MAIL_PICKERS
from monitoring.expectations import events as deliveries
from monitoring.health.check import ALARM
from monitoring.reconciliation.action import RECONCILE
from outbound.chat.action import POST_MESSAGE
from outbound.copying.action import COPY_FILES
from outbound.databases.write import WRITE_TO_DATABASE
from outbound.email.action import SEND_EMAIL
from outbound.email.panel import PICKERS as SENDING_PICKERS
from outbound.notifications.attention import NEEDS_ATTENTION
from providers import (
    buckets,
    chat,
    databases,
    file_passwords,
    gmail,
    http,
    imap,
    microsoft,
    pop3,
    private_keys,
    redis,
    sftp,
    smtp,
    webhook,
)
from tables.actions.approve import APPROVE
from tables.actions.check_rows import CHECK_ROWS
from tables.actions.compare_rows import COMPARE_ROWS
from tables.actions.extract_fields import EXTRACT_FIELDS
from tables.actions.fetch_url import FETCH_URL
from tables.actions.look_up import LOOK_UP
from tables.actions.map_columns import MAP_COLUMNS
from tables.actions.query_database import QUERY_DATABASE
from tables.actions.query_tables import QUERY_TABLES
from tables.actions.read_document import READ_DOCUMENT
from tables.actions.read_records import READ_RECORDS
from tables.actions.read_table import READ_TABLE
from tables.actions.remove_duplicates import REMOVE_DUPLICATES
from tables.actions.save_rows import SAVE_ROWS
from tables.actions.sort import SORT
from tables.actions.summarise import SUMMARISE
from tables.actions.unpivot import UNPIVOT
from tables.actions.write_file import WRITE_FILE
from tables.kinds import KINDS
from tables.loading import loads
from tables.pickers import PICKERS as TABLE_PICKERS
from tables.table_records import TABLE
from upkeep.reprocessing.actions import REPROCESS, UNDO_REPROCESS
from vaults.registry import Provider, register_provider
from workflows.actions.logic import FILTER_ROWS, FOR_EACH, IF, LOG
from workflows.actions.run_workflow import RUN_WORKFLOW_ACTION
from workflows.engine import ending
from workflows.panels import PICKERS, Picker
from workflows.registry import ACTIONS, TRIGGERS, Action, Trigger
from workflows.reviews import events as reviews
from workflows.triggers import MANUAL, SCHEDULE, WEBHOOK
from workflows.web.pickers import PICKERS as STEP_PICKERS

# Each list is in the order in which people are offered its members.
BUILT_IN_PROVIDERS = [
    imap.PROVIDER,
    gmail.PROVIDER,
    pop3.PROVIDER,
    microsoft.PROVIDER,
    smtp.PROVIDER,
    http.PROVIDER,
    buckets.PROVIDER,
    sftp.PROVIDER,
    redis.PROVIDER,
    databases.PROVIDER,
    webhook.PROVIDER,
    chat.PROVIDER,
    file_passwords.PROVIDER,
    private_keys.PROVIDER,
]
BUILT_IN_TRIGGERS: list[Trigger[Any]] = [
    MANUAL,
    SCHEDULE,
    WEBHOOK,
    FILE_RECEIVED_TRIGGER,
    EMAIL_RECEIVED_TRIGGER,
    deliveries.DELIVERY_MISSING,
    deliveries.DELIVERY_LATE,
]
BUILT_IN_ACTIONS: list[Action[Any]] = [
    IF,
    FILTER_ROWS,
    FOR_EACH,
    RUN_WORKFLOW_ACTION,
    APPROVE,
    LOG,
    MAP_COLUMNS,
    CHECK_ROWS,
    WRITE_FILE,
    SAVE_ROWS,
    READ_TABLE,
    READ_DOCUMENT,
    EXTRACT_FIELDS,
    READ_RECORDS,
    QUERY_TABLES,
    LOOK_UP,
    COMPARE_ROWS,
    SUMMARISE,
    UNPIVOT,
    SORT,
    REMOVE_DUPLICATES,
    FETCH_URL,
    QUERY_DATABASE,
    save_emails.SAVE_EMAILS,
    save_emails.SAVE_ALL_EMAILS,
    DOWNLOAD_LINK,
    UPDATE_EMAILS,
    COPY_FILES,
    SEND_EMAIL,
    POST_MESSAGE,
    WRITE_TO_DATABASE,
    # SPARK runs these itself, and no workflow can.
    save_emails.SAVE_CHOSEN_EMAILS,
    save_emails.IMPORT_EMAILS,
    WATCH_MAILBOX,
    CHECK_MAILBOX,
    RECONCILE,
    REPROCESS,
    UNDO_REPROCESS,
]
BUILT_IN_EVENT_KINDS = [
    ending.FAILED,
    ending.SUCCEEDED,
    ending.EMPTY,
    EMAIL_SAVED,
    EMAIL_HELD,
    FILE_RECEIVED,
    loads.LOADED,
    loads.UNDONE,
    NEEDS_ATTENTION,
    reviews.WAITING,
    reviews.CHANGED,
    ALARM,
    deliveries.ATTENTION,
    deliveries.MISSING,
    deliveries.LATE,
]


def install(
    *,
    providers: Iterable[Provider] = (),
    triggers: Iterable[Trigger[Any]] = (),
    actions: Iterable[Action[Any]] = (),
    event_kinds: Iterable[EventKind] = (),
    pickers: Mapping[str, Picker] | None = None,
) -> None:
    """Call it from an app's `ready()`."""
    for provider in providers:
        register_provider(provider)
    _add(TRIGGERS, "triggers", ((each.name, each) for each in triggers))
    _add(ACTIONS, "actions", ((each.name, each) for each in actions))
    _add(EVENT_KINDS, "event kinds", ((each, each) for each in event_kinds))
    _add(PICKERS, "pickers", (pickers or {}).items())


def _add(registry: Registry[Any], noun: str, members: Iterable[tuple[str, Any]]) -> None:
    for name, member in members:
        if name in registry:
            raise ImproperlyConfigured(f"Two {noun} have the name {name!r}. Rename one.")
        registry[name] = member


def install_built_ins() -> None:
    KINDS.update({kind.name: kind for kind in (TABLE, EMAIL)})
    install(
        providers=BUILT_IN_PROVIDERS,
        triggers=BUILT_IN_TRIGGERS,
        actions=BUILT_IN_ACTIONS,
        event_kinds=BUILT_IN_EVENT_KINDS,
        pickers=STEP_PICKERS | TABLE_PICKERS | MAIL_PICKERS | SENDING_PICKERS,
    )
