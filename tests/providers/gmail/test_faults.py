import itertools
from datetime import timedelta

import pytest
from django.utils import timezone

from common.deadline import Deadline
from ingestion.models import Outage
from ingestion.saving import save
from providers.gmail import client
from records.models import SavedEmail
from tests.support.google.connecting import activate, connect, fill
from tests.support.google.replies import HangUp, Refusal, Reply
from tests.support.saving import RunFailed, save_emails
from vaults.models import Connection


@pytest.fixture(autouse=True)
def connection(google):
    return connect(google)


def state():
    return Connection.objects.get(name="ops").state


def retry_after(**delay):
    moment = timezone.now() + timedelta(**delay)
    message = f"User-rate limit exceeded.  Retry after {moment:%Y-%m-%dT%H:%M:%S.%f}Z"
    return Refusal(429, "rateLimitExceeded", message)


@pytest.fixture
def waits(monkeypatch):
    """The waits that were asked for. None is waited."""
    asked = []
    monkeypatch.setattr(Deadline, "sleep", lambda self, seconds: asked.append(seconds))
    return asked


@pytest.mark.slow
def test_with_one_request_in_five_failing_2000_emails_are_saved_once(google):
    fill(google.box, 2000)
    before = google.box.snapshot()
    google.limits.fault_rate = 0.2

    saved = save_emails(all=True)

    subjects = sorted(SavedEmail.objects.values_list("subject", flat=True))
    assert subjects == sorted(f"NAV {number}" for number in range(2000))
    assert (saved.failed, google.writes, google.box.snapshot()) == (0, [], before)
    assert google.limits.counts["faults"] > 400


def test_two_connections_to_one_mailbox_stay_within_its_6000_units(google, monkeypatch):
    monkeypatch.setattr(client, "MINUTE", 1.5)
    # A little shorter, for a request that is slow to arrive.
    google.limits.quota, google.limits.minute = 6000, 1.2
    activate(google)
    connect(google, "again")
    fill(google.box, 80)

    saved = [save_emails(name, all=True, data_object=name).saved for name in ("ops", "again")]

    assert (saved, google.limits.counts["over_quota"]) == ([80, 80], 0)


def test_a_quota_that_is_smaller_than_the_setting_is_waited_out(google, monkeypatch):
    monkeypatch.setattr("providers.gmail.http.FIRST_WAIT", 0.02)
    google.limits.quota, google.limits.minute = 600, 0.2
    fill(google.box, 30)

    assert save_emails(all=True).saved == 30
    assert google.limits.counts["over_quota"] > 0


def test_a_wait_that_is_only_in_the_message_is_honoured(google, waits):
    fill(google.box, 1)
    google.limits.next_faults.append(retry_after(minutes=10))

    assert save_emails().saved == 1
    assert 500 < max(waits) <= 600


def test_a_wait_of_hours_fails_the_run_and_is_no_lost_sign_in(google):
    google.limits.next_faults.append(retry_after(hours=3))

    with pytest.raises(RunFailed, match=r"limiting this mailbox.*Retry after"):
        save_emails()
    assert state() == "failing"
    assert Outage.objects.get().retry_at > timezone.now() + timedelta(hours=2)


@pytest.mark.parametrize("nth", [1, 3, 7, 9])
def test_an_occasional_failed_precondition_is_tried_again(google, nth):
    fill(google.box, 5)
    calls = itertools.count(1)

    def now_and_then(path, query):
        if next(calls) == nth:
            raise Refusal(400, "failedPrecondition", "Precondition check failed.")

    google.before_call = now_and_then

    assert (save_emails().saved, state()) == (5, "working")


def test_a_listing_is_checked_against_the_labels_count(google):
    hidden, binned, _ = fill(google.box, 3)
    google.box.relabel(binned, ["TRASH"])
    google.box.messages[hidden].listed = False

    assert "counts 1 more email in INBOX" in save_emails().notes[0]
    google.box.messages[hidden].listed = True
    after = save_emails()
    assert (after.subjects, after.notes) == (["NAV 0"], [])


def test_a_dry_run_does_not_wait_past_its_time_limit(google, monkeypatch):
    monkeypatch.setattr(save, "DRY_RUN_SECONDS", 0.5)
    google.limits.next_faults.append(retry_after(minutes=10))

    assert save_emails(dry_run=True).timed_out


def test_a_dry_run_breaks_off_a_reply_that_trickles(google, monkeypatch):
    monkeypatch.setattr(save, "DRY_RUN_SECONDS", 0.5)
    google.seconds_a_byte = 0.1  # Never silent for long, and minutes for a token.

    assert save_emails(dry_run=True).timed_out


@pytest.mark.parametrize(
    ("fault", "tries", "said"),
    [
        (Refusal(503, "backendError"), 6, "503"),
        (Refusal(403, "rateLimitExceeded"), 9, "limiting"),
        (HangUp(), 4, "connection to .* failed"),
        (Refusal(403, "accessNotConfigured"), 1, "Enable the Gmail API"),
        (Refusal(400, "failedPrecondition"), 4, "and not a group"),
        (Refusal(403, "domainPolicy"), 1, "Workspace admin"),
        (Refusal(403, "dailyLimitExceeded"), 1, "daily quota"),
    ],
)
def test_retries_are_bounded_and_only_for_what_may_pass(google, fault, tries, said):
    google.limits.next_faults.extend([fault] * 50)

    with pytest.raises(RunFailed, match=said):
        save_emails()
    assert (google.limits.counts["requests"], state()) == (tries, "failing")


def test_a_page_that_is_not_googles_is_never_an_empty_mailbox(google):
    page = Refusal(200, "")
    page.reply = Reply(200, b"<html>Sign in to the network</html>", {"Content-Type": "text/html"})
    google.limits.next_faults.extend([page] * 50)

    with pytest.raises(RunFailed, match="could not be read"):
        save_emails()


@pytest.mark.parametrize("status", [400, 500])
def test_a_message_that_gmail_cannot_serve_fails_alone_and_is_retried(google, status):
    google.limits.broken[fill(google.box, 3)[1]] = Refusal(status, "backendError")

    first = save_emails()
    google.limits.broken.clear()

    assert (first.subjects, first.failed) == (["NAV 2", "NAV 0"], 1)
    assert save_emails().subjects == ["NAV 1"]


def test_a_batch_that_lacks_a_part_is_asked_again(google):
    fill(google.box, 3)
    kept = iter([2, 3])
    google.alter_batch = lambda parts: parts[: next(kept)]

    assert save_emails().saved == 3


def at_download(google, number, action):
    def count(path, query):
        if query.get("format") == ["raw"] and next(downloads) == number:
            action()

    downloads = iter(range(10**6))
    google.before_call = count


def test_a_token_that_expires_within_a_batch_is_renewed(google):
    fill(google.box, 5)
    at_download(google, 2, google.oauth.access_tokens.clear)

    assert (save_emails().saved, google.oauth.renewals) == (5, 2)


def test_a_grant_revoked_in_mid_run_keeps_what_was_read_and_needs_sign_in(google):
    fill(google.box, 30)
    at_download(google, 25, google.oauth.revoke)

    with pytest.raises(RunFailed, match=r"ended the sign-in of ops@fund.example"):
        save_emails(all=True)
    assert (SavedEmail.objects.count(), state()) == (20, "needs_sign_in")


def test_an_untrusted_certificate_gets_no_request(google):
    Connection.objects.all().delete()
    activate(google, ca_certificate="")
    connect(google)

    with pytest.raises(RunFailed, match=r"certificate of 127.0.0.1:.* is not trusted"):
        save_emails()
    assert (google.oauth.renewals, google.calls) == (0, [])


def test_the_trace_shows_the_exchange_without_tokens_or_mail(google):
    Connection.objects.update(debug=True)
    fill(google.box, 2)
    google.limits.next_faults.append(Refusal(429, "rateLimitExceeded"))

    trace = save_emails().run.steps.get().log.get(level="debug").message

    assert "profile -> 429" in trace and "POST /batch" in trace
    assert not [text for text in (*google.oauth.secrets, "NAV", "fabrikam") if text in trace]
