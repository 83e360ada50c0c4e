"""Each command's module and summary, so that `spark --help` loads none and a command only one."""

from typing import NamedTuple


class Listed(NamedTuple):
    module: str
    summary: str  # With none, --help leaves the command out.


LISTING = {
    "backup": Listed("backup", "Back up the whole installation."),
    "beat": Listed("serving", "Run only the scheduler."),
    "connect": Listed("vault", "Test a connection, then keep it in a vault."),
    "connection": Listed("vault", "Look after connections."),
    "connector": Listed("vault", "Set up this installation's own OAuth apps."),
    "demo": Listed("serving", "Serve a demo, with sample mail and workflows."),
    "dismiss": Listed("attention", "Take items off Needs attention."),
    "email": Listed("attention", "Follow one saved email, or step in."),
    "evidence": Listed("monitoring", "Write an auditor's evidence pack."),
    "execute": Listed("serving", ""),
    "export": Listed("data", "Print a data object's records."),
    "fields": Listed("fields", "Read a file as Extract Fields would."),
    "health": Listed("monitoring", "List what is wrong now."),
    "import": Listed("emails", "Save .eml files, mbox files and Maildirs."),
    "inbound": Listed("inbound", "Let a mail service post the Mailbox's mail by HTTP."),
    "labels": Listed("labels", "Add and list labels."),
    "loads": Listed("data", "List a table's loads."),
    "login": Listed("accounts", "Print a sign-in link."),
    "mailbox": Listed("emails", "Show or change the workspace's Mailbox."),
    "mcp": Listed("accounts", "Serve MCP on standard input and output."),
    "notifications": Listed("notifications", "Subscribe to events, and follow alerts."),
    "query": Listed("query", "Run one SELECT on data objects."),
    "reconcile": Listed("monitoring", "Account for every message in a mailbox."),
    "reprocess": Listed("reprocess", "Put stored mail through a workflow again."),
    "reprocesses": Listed("reprocess", "List the reprocesses, or show one."),
    "restore": Listed("backup", "Bring a backup into an unused home."),
    "retention": Listed("retention", "Set how long records are kept, and legal holds."),
    "retry": Listed("attention", "Do what was left undone."),
    "review": Listed("review", "List or decide what waits for review or approval."),
    "run": Listed("runs", "Look at one run, or step in."),
    "runs": Listed("runs", "List recent runs."),
    "save-emails": Listed("emails", "Save a mailbox's emails."),
    "sender": Listed("sending", "Look after the connections that send email."),
    "sent": Listed("sending", "List what became of each email sent."),
    "serve": Listed("serving", "Run all of SPARK."),
    "smtp": Listed("serving", "Run only the Mailbox's SMTP listener."),
    "table": Listed("table", "Read a file as Read Table would."),
    "today": Listed("monitoring", "Say whether each expected delivery has come in."),
    "token": Listed("accounts", "Print a new API token."),
    "uncertain": Listed("sending", "Decide about an email that may not have been sent."),
    "undo-reprocess": Listed("reprocess", "Bring back the loads that a reprocess replaced."),
    "unprocessed": Listed("attention", "List the emails and files that need attention."),
    "upload": Listed("data", "Add a file to Files."),
    "vault": Listed("vault", "Look after shared vaults and their key."),
    "verify": Listed("backup", "Check every stored file against its hash."),
    "web": Listed("serving", "Run only the web app."),
    "worker": Listed("serving", "Run only a Celery worker."),
    "workflow": Listed("workflow", "Keep workflows as files, and run them."),
}
