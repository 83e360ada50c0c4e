"""The script that one would write with imap-tools: a folder for each email, and no database."""

import json
from pathlib import Path

from imap_tools import MailBoxUnencrypted, MailMessage

from benchmarks.measuring import measured, read_job

SAVED = Path("saved")


def save(message: MailMessage) -> None:
    folder = SAVED / message.uid
    folder.mkdir()
    for number, attachment in enumerate(message.attachments):
        (folder / f"{number}-{Path(attachment.filename).name}").write_bytes(attachment.payload)
    fields = [message.subject, message.from_, message.date_str, message.text or message.html]
    (folder / "email.json").write_text(json.dumps(fields))


def main() -> None:
    job = read_job()
    SAVED.mkdir(exist_ok=True)
    with measured(), MailBoxUnencrypted(job["host"], job["port"]) as mailbox:
        mailbox.login(job["user"], job["password"])
        last = max((int(folder.name) for folder in SAVED.iterdir()), default=0)
        # Not `UID N:*`, which names the newest message even when its UID is below N.
        unsaved = f"NOT UID 1:{last}" if last else "ALL"
        for message in mailbox.fetch(unsaved, mark_seen=False, bulk=50):
            save(message)


if __name__ == "__main__":
    main()
