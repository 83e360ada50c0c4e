from dataclasses import replace
from datetime import UTC, datetime
from unittest.mock import patch

import pytest
from pydantic import ValidationError

from common.errors import SparkError
from core.models import User, Workspace
from ingestion.mailbox.address import address_of
from outbound.email.connections import set_default_sender, set_sending
from outbound.email.settings import SendEmailSettings
from outbound.email.transport import TransportKind
from records.models import Mailbox
from tests.outbound.email.sending import attached, log_of, send, stored
from tests.support.actors import SYSTEM
from tests.support.workflows import logged
from workflows.runs.control import see_through
from workflows.runs.resuming import resume

PEOPLE = "Email,Full name,基金\na@fund.example,Ann,甲\nb@fund.example,Bob,乙\n"
LATE = datetime(2026, 3, 2, 23, 30, tzinfo=UTC)


def text_of(message, subtype="plain"):
    return message.get_body([subtype]).get_content().replace("\r\n", "\n").strip()


def failure_of(**settings):
    try:
        finished = send(**settings)
    except SparkError as error:
        return str(error)
    assert finished.status == "failed"
    return finished.error


def test_with_no_input_one_text_email_goes(smtp_server):
    assert send(header="Hello", body="From {{$flow}}", bcc="z@fund.example").status == "succeeded"

    (message,) = smtp_server.messages
    assert (message.get_content_type(), text_of(message)) == ("text/plain", "Hello\n\nFrom Tell")
    assert smtp_server.recipients == ["ann@fund.example", "z@fund.example"]
    assert b"z@fund" not in smtp_server.received[0].raw


def test_a_column_means_one_email_per_row(smtp_server):
    send(PEOPLE, to="{{Full name}} <{{Email}}>", subject="{{基金}} {{$row}}/{{$rows}}")

    assert [(each["To"], each["Subject"]) for each in smtp_server.messages] == [
        ("Ann <a@fund.example>", "甲 1/2"),
        ("Bob <b@fund.example>", "乙 2/2"),
    ]


@pytest.mark.parametrize(
    ("given", "count"),
    [({"body": "{{$row}}"}, 2), ({"bcc": "{{Email}}"}, 2), ({"body": "{{$rows}} {{$table}}"}, 1)],
)
def test_the_tags_decide_how_many_go(smtp_server, given, count):
    send(PEOPLE, **given)
    assert len(smtp_server.received) == count


def test_the_table_shows_a_thousand_rows_and_counts_the_rest(smtp_server):
    send("N,M\n" + "".join(f"n{n},m\n" for n in range(1, 1003)), body="{{$table}}")
    assert text_of(smtp_server.messages[0]).endswith("n1000  m\n... and 2 more rows")


def test_html_escapes_values_and_carries_a_text_part(smtp_server):
    body = '<p><b>{{P&amp;L}}</b></p><a href="https://fund.example/">See</a>'
    send("P&L,B\n<i>{{B}},x\n", format="html", header="1 < 2", body=body)

    (message,) = smtp_server.messages
    assert text_of(message, "html").startswith("<p>1 &lt; 2</p><p><b>&lt;i&gt;{{B}}</b></p>")
    assert text_of(message) == "1 < 2\n\n<i>{{B}}\n\nSee (https://fund.example/)"


def test_a_value_adds_no_header_or_recipient(smtp_server):
    csv = 'A,B\n"x>, e@evil.example\nBcc: e@evil.example",1\n'
    send(csv, subject="{{A}}", to="{{A}} <ann@fund.example>")

    (message,) = smtp_server.messages
    assert smtp_server.recipients == ["ann@fund.example"] and "Bcc" not in message
    assert [each.addr_spec for each in message["To"].addresses] == ["ann@fund.example"]


def test_a_value_can_list_addresses_and_repeats_go(smtp_server):
    csv = 'A,"B, C"\n"a@x.example; b@x.example\nA@x.example","Lee, C <c@x.example>"\n'
    send(csv, to="{{A}}", cc="{{B, C}}; b@x.example", bcc=["c@x.example", "d@x.example"])

    assert smtp_server.recipients == [f"{name}@x.example" for name in "abcd"]
    assert smtp_server.messages[0]["Cc"] == "c@x.example"


@pytest.mark.parametrize(
    ("value", "given", "complaint"),
    [
        ("b@x.example\nBcc: e@x.example", {"to": "{{A}}"}, "is not an email address"),
        ("", {"to": "{{A}}"}, "no recipient"),
        ("", {"subject": "{{A}}"}, "needs a subject"),
        ("x" * 999, {"subject": "{{A}}"}, "needs a subject"),
        (",".join(f"{n}@x.example" for n in range(501)), {"to": "{{A}}"}, "at most 500"),
        ("x" * 1000, {"body": "{{A}}" * 1100}, "size limit of 1 MB"),
        ("é" * 1000, {"body": "{{A}}" * 200}, "size limit of 1 MB"),
        ("x", {"body": "{{C}}"}, "TEMPLATE_FIELD_MISSING"),
        ("x", {"body": "{{$nope}}"}, "$nope"),
    ],
    ids=range(9),
)
def test_one_bad_row_stops_all_before_any_is_sent(smtp_server, value, given, complaint):
    set_sending(smtp_server.connection, {"size_limit_mb": 1}, SYSTEM)
    assert complaint in failure_of(csv=f'A,B\na@x.example,p\n"{value}",q\n', **given)
    assert not smtp_server.received


def test_a_step_sends_at_most_ten_thousand(smtp_server):
    assert "at most 10,000" in failure_of(csv="A,B\n" + "a,b\n" * 10_001, subject="{{A}}")


@pytest.mark.parametrize(("empty", "complaint"), [("to", "recipient"), ("subject", "subject")])
def test_a_recipient_and_a_subject_are_needed(smtp_server, empty, complaint):
    assert complaint in failure_of(**{empty: ""})


@pytest.mark.parametrize(
    "given",
    [
        {"to": "x" * 4001},
        {"from": "x" * 4001},
        {"subject": "x" * 999},
        {"subject": "a\nb"},
        {"subject": "{{$table}}"},
        {"header": "{{ $table }}"},
        {"body": "x" * 100_001},
        {"cc_roles": "boss"},
        {"time_zone": "Mars"},
        {"attachments": [{"name": "a"}] * 2},
        {"attachments": [{"name": str(n)} for n in range(21)]},
    ],
)
def test_settings_past_a_limit_are_refused(given):
    with pytest.raises(ValidationError):
        SendEmailSettings.model_validate(given)


def test_an_empty_input_sends_nothing_and_succeeds(smtp_server):
    finished = send("A,B\n")
    assert finished.status == "succeeded" and "EMPTY_STAGE" in log_of(finished)
    assert not smtp_server.received


def test_the_default_sender_fills_what_the_step_leaves_empty(smtp_server):
    defaults = {"to": "d@x.example", "cc": "c@x.example", "subject": "Usual", "message": "Hi"}
    set_sending(smtp_server.connection, defaults, SYSTEM)
    set_default_sender(smtp_server.connection, SYSTEM)

    send(connection="", subject="", **{"from": '"Ops, Fund" <ops@x.example>'})

    (message,) = smtp_server.messages
    assert smtp_server.recipients == ["ann@fund.example", "c@x.example"]
    assert (message["Subject"], text_of(message)) == ("Usual", "Hi")
    assert message["From"].addresses[0].display_name == "Ops, Fund"


def test_users_and_roles_are_looked_up(smtp_server):
    User.objects.create(username="vi", email="vi@x.example")
    User.objects.create(username="ed", email="ed@x.example", role="editor")
    User.objects.create(username="gone", email="gone@x.example", role="editor", is_active=False)
    User.objects.create(username="mute", role="editor")

    finished = send(to="", to_users="vi", bcc_roles=["editor", "viewer"])

    assert smtp_server.recipients == ["vi@x.example", "ed@x.example"]
    assert "mute has no email address" in log_of(finished)
    assert "no active user 'nobody'" in failure_of(cc_users="nobody")
    assert "no active user 'mute'" in failure_of(cc_users="mute")


def test_a_user_who_has_left_does_not_stop_the_email_to_the_rest(smtp_server):
    User.objects.create(username="gone", email="gone@x.example", is_active=False)

    finished = send(cc_users="gone")

    assert smtp_server.recipients == ["ann@fund.example"]
    assert "gone has been deactivated, and was left out" in log_of(finished)
    assert "no recipient" in failure_of(to="", to_users="gone")


@pytest.mark.parametrize(
    ("zone", "expected"), [("", "2026-03-03 08:30:00"), ("UTC", "2026-03-02 23:30:00")]
)
def test_times_are_in_the_steps_zone_or_the_workspaces(smtp_server, zone, expected):
    Workspace.objects.update_or_create(pk=1, defaults={"time_zone": "Asia/Tokyo"})
    with patch("workflows.engine.flow.Flow.now", return_value=LATE):
        send(subject="{{$date}} {{$time}}", body="{{$datetime}}", time_zone=zone)
    assert smtp_server.messages[0]["Subject"] == text_of(smtp_server.messages[0]) == expected


@pytest.mark.parametrize(("subject", "said"), [("NAV", "sent 2"), ("{{Nope}}", "failed 2")])
def test_a_branch_follows_with_the_same_input(smtp_server, subject, said):
    branches = {
        name: [{"action": "log", "with": {"message": word + " {{$rows}}"}}]
        for name, word in {"on_success": "sent", "on_failure": "failed"}.items()
    }
    assert logged(send(PEOPLE, subject=subject, step=branches)) == [said]


def test_a_dry_run_shows_the_messages_and_sends_none(smtp_server):
    finished = send(PEOPLE, dry_run=True, to="{{Email}}", body="Dear {{Full name}}")

    shown = finished.steps.get(action="send_email").result["messages"]
    assert [(each["to"], each["text"]) for each in shown] == [
        (["a@fund.example"], "Dear Ann"),
        (["b@fund.example"], "Dear Bob"),
    ]
    assert smtp_server.sessions == 0


def test_a_resume_sends_the_rest_as_they_were_first_prepared(smtp_server):
    stored("a.txt", b"first")
    smtp_server.replies["b@fund.example"] = "450 4.2.0 Try later"
    own = {"to": "{{Email}}", "cc_roles": "editor", "attachments": [{"name": "a.txt"}]}
    with patch("workflows.engine.flow.Flow.now", return_value=LATE):
        failed = send(PEOPLE, subject="{{$datetime}}", **own)
    smtp_server.replies.clear()
    stored("a.txt", b"second")
    User.objects.create(username="new", email="new@x.example", role="editor")

    resume(failed, SYSTEM)

    assert see_through(failed).status == "succeeded"
    assert smtp_server.recipients == ["a@fund.example", "b@fund.example"]
    assert smtp_server.messages[1]["Subject"] == "2026-03-02 23:30:00"
    assert attached(smtp_server.messages[1]) == {"a.txt": b"first"}


@pytest.mark.parametrize("value", ["e@evil.example, b", "<e@evil.example>"])
def test_a_value_cannot_leave_the_domain_that_the_template_gives(smtp_server, value):
    assert "not an email address" in failure_of(csv=f'A,B\n"{value}",1\n', to="{{A}}@x.example")


def test_a_recipient_that_could_start_a_loop_is_left_out_and_logged(smtp_server):
    own = address_of(Mailbox.objects.create(local_part="inbox"))
    finished = send(cc=own)
    assert smtp_server.recipients == ["ann@fund.example"]
    assert f"{own} was left out of 1 email. It is the workspace's own" in log_of(finished)


def test_a_services_own_size_limit_is_checked_before_any_is_sent(smtp_server):
    strict = replace(TransportKind.of("smtp"), too_large=lambda _, size: "Too big." * (size > 2000))
    with patch.object(TransportKind, "of", return_value=strict):
        assert "Too big." in failure_of(csv=f"A,B\na,b\n{'a' * 2000},b\n", body="{{A}}")
    assert not smtp_server.received


@pytest.mark.parametrize("dry_run", [False, True])
def test_a_row_that_leaves_to_empty_is_named(smtp_server, dry_run):
    rows = "Email,Fund\na@fund.example,A\n,B\n"
    finished = send(rows, dry_run, to="{{Email}}", bcc="file@fund.example")
    assert "To is empty in 1 email, for Cc and Bcc only. The first is row 2." in log_of(finished)
