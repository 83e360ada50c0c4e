"""March 2026 starts on a Sunday. Monday 2 and Tuesday 3 are usual days, and Wednesday 4 is not."""

# ruff: noqa: F811

from datetime import date

import pytest
from django.urls import reverse

from monitoring.expectations.board import board
from monitoring.expectations.editing import save_expectation, waive
from monitoring.models import DueDay, Expectation
from tests.monitoring.expectations.test_checking import (  # noqa: F401
    at,
    checked,
    clock,
    events,
    expect,
)
from tests.support.actors import SYSTEM
from tests.support.saving import save_emails
from tests.support.workflows import activate, settle

MAY_BE_LATE = "It may be the late delivery for 2026-03-04."


def rows(day, figure=1):
    return f"Fund,Date,NAV\nA,2026-03-{day:02},{figure}\n".encode()


def named(day, figure=1):
    return {"attachments": {f"nav_202603{day:02}.csv": rows(day, figure)}}


def undated(day, figure=1):
    return {"attachments": {"nav.csv": rows(day, figure)}}


def of_the_day_before(day):
    before = "27/02/2026" if day == 2 else f"{day - 1:02}/03/2026"
    return undated(day) | {"subject": f"NAV as at {before}"}


@pytest.fixture
def comes(inbox, clock, checked):
    def comes(moment, email):
        clock.move_to(moment)
        inbox.receive(at=moment, **email)
        save_emails()
        settle()
        return checked(moment.replace(minute=1))

    return comes


@pytest.fixture
def after_a_miss(inbox, comes, checked):
    def after_a_miss(email, **settings):
        inbox.receive(at=at(7, day=2), **email(2))
        expect(**settings)
        comes(at(7), email(3))
        assert checked(at(10, day=4)).state == "missing"

    return after_a_miss


def states():
    """From Wednesday on."""
    return list(
        DueDay.objects.filter(day__gte=date(2026, 3, 4))
        .order_by("day")
        .values_list("state", flat=True)
    )


@pytest.mark.parametrize("email", [named, of_the_day_before, undated])
def test_a_late_file_is_its_own_days_and_the_next_is_still_owed(
    after_a_miss, comes, checked, email
):
    if email is undated:
        activate(
            """
            name: Load
            trigger: {type: file_received}
            steps:
              - action: read_table
              - {action: save_rows, with: {data_object: NAV, mode: append}}
            """
        )
    after_a_miss(email)

    comes(at(7, day=5), email(4))
    assert states() == ["late", "waiting"]
    assert checked(at(10, day=5)).reason.endswith("folders. What came is for 2026-03-04.")
    comes(at(11, day=5), email(5))
    comes(at(7, day=6), email(6))

    assert states() == ["late", "late", "arrived"]
    assert events() == ["missing", "late", "missing", "late"]


@pytest.mark.parametrize("email", [of_the_day_before, undated])
def test_a_day_that_was_skipped_costs_no_other(after_a_miss, comes, client, editor, email):
    after_a_miss(email)
    comes(at(7, day=5), email(5))
    client.force_login(editor)
    assert (MAY_BE_LATE in client.get(reverse("today")).text) == (email is undated)

    assert MAY_BE_LATE not in comes(at(7, day=6), email(6)).reason
    assert (states(), events()) == (["missing", "arrived", "arrived"], ["missing"])


def test_one_email_may_bring_several_days(after_a_miss, comes):
    after_a_miss(named)

    comes(at(7, day=6), {"attachments": named(4)["attachments"] | named(6)["attachments"]})

    assert states() == ["late", "missing", "arrived"]


@pytest.mark.parametrize(
    ("second", "wednesday"),
    [
        (named(5), "late"),
        (named(4), "missing"),
        (named(4, 2), "missing"),
        (named(5) | {"body": "This replaces the file of this morning."}, "missing"),
        ({"attachments": {"nav fees.csv": b"1"}}, "missing"),
    ],
    ids=["another", "a repeat", "the same date", "replacing", "another report"],
)
def test_of_two_deliveries_the_first_is_the_missing_one(after_a_miss, comes, second, wednesday):
    after_a_miss(undated)
    first = comes(at(6, day=5), named(4)).email

    found = comes(at(7, day=5), second)

    assert states() == [wednesday, "arrived"]
    assert (found.email == first) == (MAY_BE_LATE in found.reason) == (wednesday == "missing")


def test_two_deliveries_with_no_date_do_not_make_up_for_a_missing_one(after_a_miss, comes):
    after_a_miss(undated)
    comes(at(6, day=5), undated(5))

    found = comes(at(7, day=5), undated(5, 2))

    assert states() == ["missing", "arrived"]
    assert MAY_BE_LATE in found.reason


def test_a_correction_counts_for_no_day_but_its_own(after_a_miss, comes):
    after_a_miss(named)
    comes(at(6, day=5), named(5))
    comes(at(7, day=5), named(5, 2))

    comes(at(7, day=6), named(5, 3))

    assert states() == ["missing", "arrived", "waiting"]


@pytest.mark.parametrize(("email", "state"), [(named, "waiting"), (of_the_day_before, "arrived")])
def test_a_waived_day_may_have_been_a_holiday(after_a_miss, comes, email, state):
    after_a_miss(email)
    waive(Expectation.objects.get(), date(2026, 3, 4), "Closed", SYSTEM)

    assert comes(at(7, day=5), email(4)).state == state


def test_a_date_of_printing_hides_no_late_file_and_an_old_date_no_new_one(after_a_miss, comes):
    def printed(day, on=None):
        files = {f"nav_202603{day:02}.csv": rows(day, on)}
        return {"attachments": files, "subject": f"Printed {on or day} March 2026"}

    after_a_miss(printed)
    comes(at(6, day=5), printed(4, on=5))
    assert states() == ["late", "waiting"]
    comes(at(7, day=5), printed(5))

    comes(at(7, day=6), printed(5, on=6))

    assert states() == ["late", "arrived", "arrived"]


def test_a_weekly_file_is_judged_by_its_date_too(inbox, comes, checked):
    for day in (2, 9):
        inbox.receive(at=at(7, day=day), **named(day))
    expect(repeat="weekly")
    save_emails()
    checked(at(10, day=16))

    comes(at(7, day=23), named(16))

    assert states() == ["arrived", "late", "waiting"]


def test_a_waiver_accepts_a_new_way_of_dating(inbox, comes, checked):
    inbox.receive(at=at(7, day=2), **named(2))
    expectation = expect()
    comes(at(7), named(3))
    assert comes(at(10, day=4), named(3, 2)).state == "missing"

    waive(expectation, date(2026, 3, 4), "They now give the day before", SYSTEM)

    assert [comes(at(7, day=day), named(day - 1)).state for day in (5, 6)] == ["arrived"] * 2


def test_an_edit_does_not_make_it_the_next_days(after_a_miss, comes):
    after_a_miss(named)
    comes(at(7, day=5), named(4))
    expectation = Expectation.objects.get()

    save_expectation(
        expectation.settings.model_copy(update={"due_time": "10:00"}), SYSTEM, expectation
    )

    assert [mark.state for mark in board(SYSTEM)[0].history[-2:]] == ["late", "waiting"]
