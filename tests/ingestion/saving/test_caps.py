from tests.support.mail import make_email
from tests.support.saving import MONDAY, records, save_emails


def uids_fetched(proxy):
    return sum(command.count(b",") + 1 for command in proxy.body_fetches)


def test_a_rerun_takes_the_emails_that_the_cap_left(inbox):
    inbox.receive("NAV Monday")
    inbox.receive("NAV Tuesday")

    first, second = save_emails(max_emails=1), save_emails(max_emails=1)

    assert (first.subjects, first.more) == (["NAV Tuesday"], True)
    assert (second.subjects, second.already_saved, second.more) == (["NAV Monday"], 1, False)


def test_newest_means_by_arrival_and_not_by_uid(inbox):
    inbox.receive("new")
    inbox.receive("moved in later", at=MONDAY.replace(year=2020))

    assert save_emails(max_emails=1).subjects == ["new"]


def test_the_default_cap_is_25_and_fetches_no_more(inbox, start_proxy):
    proxy = inbox.through(start_proxy(inbox.account.imap_port))
    for number in range(40):
        inbox.receive(f"NAV {number}")

    saved = save_emails()

    assert saved.subjects == [f"NAV {number}" for number in range(39, 14, -1)]
    assert uids_fetched(proxy) == 25


def test_more_is_false_when_the_rest_does_not_match(inbox):
    inbox.receive("plain")
    inbox.receive("report", attachments={"nav.csv": b"1"})

    assert save_emails(max_emails=1, only_with_attachments=True).more is False


def test_emails_that_another_step_saved_do_not_use_up_the_cap(inbox):
    for subject in ["old", "NAV 1", "NAV 2"]:
        inbox.receive(subject)
    save_emails(subject_contains="NAV")

    saved = save_emails(max_emails=1)

    assert (saved.subjects, saved.already_saved, saved.more) == (["old"], 2, False)


def test_no_message_is_fetched_twice_or_for_nothing(inbox, start_proxy):
    proxy = inbox.through(start_proxy(inbox.account.imap_port))
    inbox.receive("NAV")
    inbox.receive("Lunch")

    save_emails(subject_contains="NAV")
    save_emails(subject_contains="NAV", save_attachments=False)
    assert uids_fetched(proxy) == 1

    proxy.sent.clear()
    assert save_emails(subject_contains="NAV").already_saved == 1
    assert b"BODY" not in proxy.sent


def test_reruns_reach_the_oldest_of_5000_a_thousand_at_a_time(inbox):
    inbox.receive("NAV")
    noise = make_email("Lunch")
    for _ in range(4999):
        inbox.receive(raw=noise)

    runs = [save_emails(subject_contains="NAV") for _ in range(5)]

    assert [run.left_out for run in runs] == [1000, 1000, 1000, 1000, 999]
    assert [run.more for run in runs] == [True, True, True, True, False]
    assert "examines 1,000" in runs[0].notes[0]
    assert runs[-1].subjects == ["NAV"]


def test_save_all_emails_has_neither_cap(inbox, monkeypatch):
    monkeypatch.setattr("ingestion.actions.save_emails.EXAMINED_A_RUN", 10)
    for number in range(210):
        inbox.receive(f"NAV {number}")

    saved = save_emails(all=True)

    assert (saved.saved, saved.more, len(records())) == (210, False, 210)


def test_within_one_second_the_later_delivery_is_the_newer(inbox):
    for number in range(12):
        inbox.receive(f"NAV {number}", at=MONDAY)

    assert save_emails(max_emails=3).subjects == ["NAV 11", "NAV 10", "NAV 9"]
