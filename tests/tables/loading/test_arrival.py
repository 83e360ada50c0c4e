"""An email's place in the order of arrival, where its date does not tell."""

from datetime import timedelta
from email.utils import format_datetime

import pytest
from django.utils import timezone

from records.lookups import file_named
from records.models import DataObject
from tests.handling.support import DAY, LAST_YEAR, READ, activate, run, save, step
from tests.support.actors import SYSTEM
from tests.support.workflows import retry_all, settle
from tests.tables.loading.support import lines
from workflows.table import Table

UPSERT = step("save_rows", data_object="NAV", mode="upsert", key=["Fund"])


def report(inbox, nav, at, **more):
    inbox.receive(nav, at=at, attachments={"nav.csv": f"Fund,NAV\nA,{nav}\n".encode()}, **more)


def subjects_read():
    mail = DataObject.objects.get(kind="email").name
    activate(step("read_records", data_object=mail), name="Read")
    return [row.values["subject"] for row in Table(run("Read").steps.get())]


def test_a_date_in_the_future_does_not_outrank_a_correction(inbox, time_machine):
    activate(save(), READ, UPSERT, start="beginning")
    report(inbox, "1", timezone.now() + 900 * DAY)
    run()
    time_machine.move_to(timezone.now() + timedelta(minutes=1))
    report(inbox, "2", timezone.now())

    run()

    assert (lines(), subjects_read()) == ("A,2", ["1", "2"])
    assert file_named("nav.csv", SYSTEM).attachment.email.subject == "2"


@pytest.mark.parametrize("hours", [(1, 2), (-1, 1)])
def test_a_server_whose_clock_is_ahead_keeps_its_order(inbox, hours):
    activate(save(), READ, UPSERT, start="beginning")
    for nav, ahead in zip("12", hours, strict=True):
        report(inbox, nav, timezone.now() + timedelta(hours=ahead))

    run()

    assert lines() == "A,2"


def test_migrated_mail_is_read_in_the_order_of_its_first_arrival(inbox):
    activate(save(), READ, UPSERT, start="today")
    report(inbox, "2", timezone.now())
    run()
    report(inbox, "1", timezone.now(), headers={"Received": f"by b; {format_datetime(LAST_YEAR)}"})
    run()
    retry_all()
    settle()

    assert subjects_read() == ["1", "2"]
    assert file_named("nav.csv", SYSTEM).attachment.email.subject == "2"
