from django.apps import AppConfig


class IngestionConfig(AppConfig):
    name = "ingestion"

    def ready(self) -> None:
        from ingestion.actions.import_emails import IMPORT_EMAILS
        from ingestion.actions.save_emails import SAVE_ALL_EMAILS, SAVE_EMAILS
        from ingestion.email_objects import EMAIL
        from ingestion.mailboxes import register_source
        from ingestion.sources.gmail import GMAIL, GMAIL_IMAP
        from ingestion.sources.graph import MICROSOFT, MICROSOFT_IMAP
        from ingestion.sources.imap import IMAP
        from ingestion.sources.pop3 import POP3
        from ingestion.sources.workspace import WORKSPACE
        from tables.kinds import register_kind
        from workflows.registry import register_action

        register_kind(EMAIL)
        register_source(WORKSPACE)
        register_source(IMAP)
        register_source(POP3)
        register_source(GMAIL)
        register_source(GMAIL_IMAP)
        register_source(MICROSOFT)
        register_source(MICROSOFT_IMAP)
        for action in (SAVE_EMAILS, SAVE_ALL_EMAILS, IMPORT_EMAILS):
            register_action(action)
