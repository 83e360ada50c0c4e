import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.urls import reverse
from django.utils import timezone

from core.models import User
from ingestion.attention import AttentionList
from records.models import SavedEmail
from tests.spark.attention.conftest import LOAD, PICKY, limit_to, listed, titles
from tests.support.actors import SYSTEM
from tests.support.saving import fails_to_save, save_emails
from tests.support.workflows import activate, apply, logged, run, settle
from workflows.models import Handling, Run
from workflows.runs.control import see_through
from workflows.runs.starting import start_by_hand

pytestmark = pytest.mark.usefixtures("editor")
PAGE, RETRY, DISMISS = "/attention/", "/attention/retry/", "/attention/dismiss/"


def press(client, address, **fields):
    """Gives the page that it leads back to."""
    given = {"seen_at": timezone.now().isoformat()} | fields
    return client.post(address, given, headers={"Referer": PAGE}, follow=True).text


def hold(*subjects):
    unverified = {"held": True, "demand": "verified", "verdict": "unknown"}
    SavedEmail.objects.filter(subject__in=subjects).update(**unverified)


def test_an_item_shows_its_email_files_workflow_reason_and_run(client, failed):
    text = client.get(PAGE).text

    assert '<span class="count">3</span>' in text
    for part in (">a</a>", "a.csv", ">Load</a>", "down", f'href="/runs/{failed.pk}/"'):
        assert part in text


def test_nothing_yet_is_told_from_nothing_matches(client, failed):
    assert "Nothing matches" in client.get(PAGE, {"cause": "undone"}).text
    assert "Nothing matches" in client.get(PAGE, {"workflow": 999_999}).text
    assert "Nothing needs attention" in press(client, DISMISS, all="")


def test_items_are_retried_singly_ticked_or_all_in_todays_version(client, failed):
    apply(LOAD.replace("action: fail", "action: log"))
    first, second, _ = listed()
    left = []

    for fields in ({}, {"only": first.id, "id": second.id}, {"id": second.id}, {"all": ""}):
        press(client, RETRY, **fields)
        settle()
        left.append(len(listed()))

    assert left == [3, 2, 1, 0]
    assert logged().count("loaded") == 3
    assert "needs no attention any more" in press(client, RETRY, only=first.id)


def test_all_means_what_the_page_showed(client, failed, inbox):
    seen_at = client.get(PAGE).context["seen_at"]
    inbox.receive("later")
    run(LOAD)

    press(client, DISMISS, all="", seen_at=seen_at)

    assert titles() == ["later"]


def test_the_list_of_workflows_shows_what_an_earlier_run_left(client, failed):
    link = f"{PAGE}?workflow={failed.workflow_id}"
    run(LOAD)

    shown = client.get("/workflows/").text
    assert "Succeeded" in shown and link in shown

    press(client, DISMISS, all="")
    assert link not in client.get("/workflows/").text


@pytest.mark.parametrize("cause", ["edit", "restore"])
def test_mail_that_waits_is_one_decision_which_retry_all_leaves(client, failed, mended, cause):
    Handling.objects.exclude(email__subject="a").update(cause=cause, started=False)
    mended.add("down")
    own = {"workflow": failed.workflow_id, "cause": cause}

    shown = client.get(PAGE)
    assert "2 items for Load" in shown.text and len(shown.context["page"]) == 1
    assert len(client.get(PAGE, own).context["page"]) == 2
    press(client, RETRY, all="")
    settle()
    assert titles() == ["b", "c"]
    press(client, RETRY, all="", **own)
    settle()

    assert titles() == []


def test_an_item_that_cannot_be_retried_is_told_of_and_stops_no_other(client, failed, mended):
    run(LOAD.replace("name: Load", "name: Gone")).workflow.delete()
    hold("b")
    mended.add("down")

    text = press(client, RETRY, all="")
    settle()

    assert "Retrying 2 items" in text
    assert "could not be retried. Its workflow has been deleted" in text
    assert "could not be retried. Its email is held" in text
    assert titles(workflow=failed.workflow_id) == ["b"]


def test_held_mail_is_listed_once_whoever_waits_for_it(client, inbox):
    inbox.receive("Rates")
    wary = PICKY.replace("ops,", "ops, require_verified_sender: true,")
    run(wary)
    run(wary.replace("Picky", "Other").replace("ops,", "ops, data_object: Second,"))
    inbox.receive("Alone")
    save_emails(subject_contains="Alone", require_verified_sender=True)
    hold("Rates", "Alone")

    rates, alone = listed()
    assert (rates.workflow, alone.workflow) == ("Other, Picky", "")
    assert reverse("email-release", args=[rates.record]) in client.get(PAGE).text
    assert "released or rejected instead" in press(client, DISMISS, only=rates.id)
    press(client, reverse("email-release", args=[rates.record]))
    settle()

    assert (titles(), logged()) == (["Alone"], ["got Rates"] * 2)


def test_an_email_that_could_not_be_saved_is_retried_or_dismissed(client, inbox):
    for subject in "ab":
        inbox.receive(subject)
    with fails_to_save():
        save_emails()
    first, second = listed()
    assert "An email in ops" in client.get(PAGE).text

    press(client, RETRY, only=first.id)
    press(client, DISMISS, only=second.id)
    settle()

    assert (SavedEmail.objects.count(), listed()) == (1, [])


def test_pages_go_through_every_part_of_the_list(failed, inbox):
    hold("a")
    inbox.receive("d")
    with fails_to_save():
        save_emails()
    whole, paged = listed(), AttentionList(SYSTEM)

    assert [each.cause for each in whole] == ["failed"] * 3 + ["held", "unsaved"]
    assert paged[0:2] + paged[2:4] + paged[4:6] == whole
    assert paged.after(whole[1].id, 2) == whole[2:4]


def test_it_makes_no_query_for_each_row(client, failed, inbox):
    def queries():
        with CaptureQueriesContext(connection) as made:
            client.get(PAGE)
        return len(made)

    hold("a")
    few = queries()
    for number in range(8):
        inbox.receive(f"n{number}", attachments={"n.csv": b"1"})
    run(LOAD)
    hold("n1", "n2")

    assert queries() == few


def test_a_viewer_sees_but_cannot_act(client, failed):
    client.force_login(User.objects.create_user("vic"))

    text = client.get(PAGE).text

    assert "a.csv" in text and RETRY not in text and DISMISS not in text
    assert client.post(RETRY, {"only": listed()[0].id}).status_code == 403


def test_a_closed_vaults_items_are_neither_seen_nor_touched(client, inbox, mended):
    member = User.objects.create_user("meg", role="editor")
    limit_to(member, inbox)
    inbox.receive("Payslip")
    see_through(start_by_hand(apply(LOAD, member), {}, SYSTEM))
    (entry,) = listed(member)

    texts = [press(client, each, only=entry.id) for each in (RETRY, DISMISS)]

    assert not any("Payslip" in text or 'class="count"' in text for text in texts)
    assert listed(member) == [entry]


def test_an_outsider_cannot_take_work_from_a_limited_vaults_workflow(client, failed, inbox, editor):
    member = User.objects.create_user("meg", role="editor")
    limit_to(member, inbox)
    activate(LOAD.replace("loaded", "done"), member)
    of_run = [reverse(f"run-{each}", args=[failed.pk]) for each in ("retry", "dismiss", "again")]

    for address in (RETRY, DISMISS, *of_run):
        assert "closed to you" in press(client, address, all=""), address

    assert (len(listed(editor)), Run.objects.count()) == (3, 1)


def test_home_retries_a_run_with_items_and_runs_again_one_without(client, failed):
    plain = run("{name: Plain, steps: [{action: fail, with: {message: down}}]}")

    text = client.get("/").text

    assert "3 items for Load" in text and "Resume" not in text
    assert reverse("run-retry", args=[failed.pk]) in text
    assert reverse("run-again", args=[plain.pk]) in text


def test_a_redone_run_is_grey_and_the_two_link_to_each_other(client, failed, mended):
    old = reverse("run-detail", args=[failed.pk])
    assert 'id="run-retry-items" class="btn btn-primary"' in client.get(old).text
    mended.add("down")

    new = client.post(reverse("run-retry", args=[failed.pk])).url
    settle()

    text = client.get(old).text
    assert f'redone by <a href="{new}">' in text and "<title>Load" in text
    assert f'href="{old}"' in client.get(new).text
    assert "status bad" not in client.get(reverse("run-list")).text


def test_steps_that_a_retry_passed_over_say_so(client, inbox, mended):
    inbox.receive("NAV")
    stopped = run("""
        name: Two
        steps:
        - {action: log, with: {message: begin}}
        - {action: save_emails, with: {mailbox: ops, subject_contains: Rates}}
        - {action: log, with: {message: rates}}
        - {action: save_emails, with: {mailbox: ops, subject_contains: NAV}}
        - {action: fail, with: {message: down}}
    """)
    mended.add("down")
    new = client.post(reverse("run-retry", args=[stopped.pk])).url
    settle()

    states = [step["node"].state for step in client.get(new).context["steps"]]

    assert states == ["done_earlier", "passed_over", "passed_over", "succeeded", "succeeded"]


def test_a_workflows_page_shows_its_start(client, inbox):
    def shown(workflow):
        return client.get(reverse("workflow-detail", args=[workflow.pk])).text

    today = activate(LOAD, takes_old_mail=False)

    assert f"Handles mail from {today.start_at:%-d %b %Y}, 00:00" in shown(today)
    assert "Handles mail of any age" in shown(activate(PICKY))
    assert "Handles mail" not in shown(apply("{name: X, steps: []}"))
