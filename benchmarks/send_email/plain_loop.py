"""What someone would write instead. It keeps no record of what it has sent."""

import csv
import smtplib
from email.message import EmailMessage
from email.utils import formatdate, make_msgid
from pathlib import Path

from benchmarks.measuring import measured, read_job


def main() -> None:
    job = read_job()
    with (
        measured(),
        Path(job["path"]).open() as rows,
        smtplib.SMTP("127.0.0.1", job["port"]) as smtp,
    ):
        for row in csv.DictReader(rows):
            message = EmailMessage()
            message["From"], message["To"] = job["sender"], row["Address"]
            message["Subject"] = f"Statement for {row['Name']}"
            message["Date"] = formatdate()
            message["Message-ID"] = make_msgid(domain="contoso.example")
            message.set_content(f"Dear {row['Name']}, your balance is {row['Balance']}.")
            smtp.send_message(message)


if __name__ == "__main__":
    main()
