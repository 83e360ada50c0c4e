"""django-mailbox with its default settings, on SQLite tuned for speed: no sync at each commit."""

from pathlib import Path
from urllib.parse import quote

import django
from django.apps import apps
from django.conf import settings
from django.core.management import call_command

from benchmarks.measuring import measured, read_job

DATABASE = {
    "ENGINE": "django.db.backends.sqlite3",
    "NAME": "mail.sqlite3",
    "OPTIONS": {"init_command": "PRAGMA journal_mode=WAL; PRAGMA synchronous=NORMAL"},
}


def main() -> None:
    job = read_job()
    settings.configure(
        INSTALLED_APPS=["django_mailbox"],
        DATABASES={"default": DATABASE},
        MEDIA_ROOT=Path("saved").resolve(),
    )
    django.setup()
    call_command("migrate", verbosity=0)
    uri = f"imap://{quote(job['user'])}:{job['password']}@{job['host']}:{job['port']}"
    mailbox, _ = apps.get_model("django_mailbox.Mailbox").objects.get_or_create(name="ops", uri=uri)
    with measured():
        for _ in mailbox.get_new_mail():
            pass


if __name__ == "__main__":
    main()
