"""Records that are new since the last successful run are told of once, though read again."""

import re
from collections import Counter
from email.utils import format_datetime

import pytest
from django.urls import reverse
from django.utils import timezone

from outbound.email.sent import mark_delivered, send_again
from outbound.models import SentEmail
from tests.handling.support import LOAD, READ, activate, nav, run, save, send, step
from tests.support.actors import SYSTEM
from upkeep.backup.after_restore import halt_sending
from workflows.runs.control import see_through
from workflows.runs.resuming import resume

ANN, BOB = "ann@fund.example", "bob@fund.example"
BOTH = f"{ANN}, {BOB}"
NEW = step("read_records", data_object="NAV", period="since_last_successful_run")
EACH_ROW = send("News", BOTH, body="{{Fund}}")
DIGEST = send("News", BOTH, body="{{$table}}")
BY_FUND = step("summarise", by=["Fund"], sum=["NAV"])
WAYS = pytest.mark.parametrize("tell", [EACH_ROW, DIGEST], ids=["each row", "digest"])


@pytest.fixture
def load(inbox, clock):
    activate(save(), READ, LOAD, name="Load")

    def load(*funds):
        clock.shift(5)
        dated = {"Date": format_datetime(now := timezone.now())}
        inbox.receive(funds[0], at=now, attachments=nav(*funds), headers=dated)
        run("Load")
        clock.shift(5)

    return load


def heard(out, address):
    mine = (each.message for each in out.received if address in each.recipients)
    return Counter(re.findall(r"F\d", " ".join(each.get_body().get_content() for each in mine)))


def once(*funds):
    return dict.fromkeys(funds, 1)


@WAYS
def test_one_full_mailbox_does_not_make_the_others_hear_again(load, out, tell):
    activate(NEW, tell)
    load("F1", "F2")
    out.replies[BOB] = "451 4.2.2 Mailbox full"
    assert [run().status, run().status] == ["failed", "failed"]
    load("F3")
    run()
    assert (heard(out, ANN), heard(out, BOB)) == (once("F1", "F2", "F3"), {})

    out.replies.clear()
    load("F4")

    assert [run().status, run().status] == ["succeeded", "succeeded"]
    assert heard(out, ANN) == heard(out, BOB) == once("F1", "F2", "F3", "F4")


@WAYS
def test_nor_does_a_later_step_that_fails(load, out, mended, tell):
    load("F0")
    activate(NEW, tell)
    run()
    activate(NEW, tell, step("fail", message="Down"))
    load("F1")
    run()
    load("F2")
    failed = run()
    mended.add("Down")

    assert see_through(resume(failed, SYSTEM)).status == run().status == "succeeded"
    assert heard(out, ANN) == once("F0", "F1", "F2")


@WAYS
def test_an_uncertain_message_is_not_repeated_and_holds_up_no_news(load, out, tell):
    activate(NEW, tell)
    load("F1")
    out.hang_up_after = {1}
    assert run().status == "failed"
    load("F2")

    assert run().status == "succeeded"
    assert heard(out, ANN) == once("F1", "F2")
    assert SentEmail.objects.filter(state="uncertain").count() == 2


@pytest.mark.parametrize(
    "steps",
    [
        [step("summarise", sum=["NAV"]), send("{{NAV}}", BOTH)],
        [step("summarise", sum=["NAV"]), send("Total", BOTH, body="{{$table}}")],
        [step("write_file", name="new.csv"), send("The file", BOTH)],
        [step("write_file", name="new.csv"), send("{{Name}}", BOTH)],
    ],
    ids=["total", "table of totals", "file", "named file"],
)
def test_what_is_made_of_all_the_records_goes_again_only_with_new_ones(load, out, steps):
    activate(NEW, *steps)
    load("F1")
    out.replies[BOB] = "451 4.2.2 Mailbox full"
    run(), run()
    assert out.recipients == [ANN]

    out.replies.clear()
    load("F2")
    run()

    assert out.recipients == [ANN, ANN, BOB]


def test_a_reminder_beside_the_digest_still_goes_on_every_run(load, out):
    load("F1")
    remind = [step("read_records", data_object="Contacts"), send("Remember", "cy@fund.example")]
    activate(save(), READ, step("save_rows", data_object="Contacts", mode="append"), name="Other")
    run("Other")
    activate(NEW, DIGEST)
    run()
    load("F2")
    activate(NEW, DIGEST, *remind, step("fail", message="Down"))

    run(), run()

    assert (out.recipients.count("cy@fund.example"), heard(out, ANN)) == (2, once("F1", "F2"))


def test_a_retry_after_an_edit_sends_the_digest_only_to_those_who_lack_it(load, out):
    activate(NEW, DIGEST)
    load("F1")
    load("F2")
    out.replies[BOB] = "451 4.2.2 Mailbox full"
    failed = run()
    out.replies.clear()
    activate(NEW, BY_FUND, DIGEST)

    see_through(resume(failed, SYSTEM))

    assert heard(out, ANN) == heard(out, BOB) == once("F1", "F2")


@WAYS
def test_after_a_restore_what_may_have_been_told_waits_for_a_person(load, out, tell):
    activate(NEW, tell)
    backed_up = timezone.now()
    load("F1")
    load("F2")
    halt_sending(backed_up)
    activate(NEW, tell)
    load("F3")
    assert "SPARK was restored" in run(dry_run=True).steps.get(path="2").log.first().message

    assert [run().status, run().status] == ["failed", "succeeded"]
    assert heard(out, ANN) == once("F3")

    first, *rest = SentEmail.objects.filter(state="uncertain", recipient=ANN).order_by("pk")
    send_again(first, SYSTEM)
    for each in rest:
        mark_delivered(each, SYSTEM)
    load("F4")
    run()
    assert heard(out, BOB) == once("F1", "F3", "F4", *["F2"] * (not rest))


@pytest.mark.parametrize(("page", "told"), [("sent-again", ["F1", "F2"]), ("sent-delivered", [])])
def test_after_a_restore_one_decision_covers_a_run(load, out, client, editor, page, told):
    activate(NEW, EACH_ROW)
    backed_up = timezone.now()
    load("F1", "F2")
    halt_sending(backed_up)
    activate(NEW, EACH_ROW)
    run()
    client.force_login(editor)
    assert "All of this run" in client.get(reverse("sent-list")).text

    client.post(reverse(page, args=[SentEmail.objects.first().pk]), {"all": "1"})

    assert {each.state for each in SentEmail.objects.all()} == {"sent"}
    assert heard(out, ANN) == heard(out, BOB) == once(*told)
