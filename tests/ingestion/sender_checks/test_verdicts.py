import re
from itertools import product

import dkim
import pytest
from django.utils import timezone
from dkim.canonicalization import ALGORITHMS

from ingestion.sender_checks.authentication import Keys, evidence_in, judge_sender
from ingestion.sender_checks.signed_message import canonical_body
from ingestion.sender_checks.verdicts import check_senders
from records.models import SavedEmail
from tests.support.mail import make_email
from tests.support.saving import records, save_emails
from tests.support.signing import signed

RAW = make_email()
PASS = "dmarc=pass (p=reject) header.from=fabrikam.example"


def stamped(*stamps):
    return "".join(f"Authentication-Results: {each}\r\n" for each in stamps).encode() + RAW


def with_line(raw, line):
    return raw.replace(b"\r\n\r\n", b"\r\n" + line + b"\r\n\r\n", 1)


def verdict(raw, receiver="mx.fund.example"):
    return judge_sender(raw, "nav@fabrikam.example", evidence_in(raw, receiver)[1], Keys())[0]


def test_a_signature_by_the_from_domain_is_verified():
    assert verdict(signed(RAW)) == "verified"
    assert verdict(signed(signed(RAW), "relay.example")) == "verified"
    assert verdict(b"From nav Mon Mar 2 2026\n" + signed(RAW).replace(b"\r", b"")) == "verified"


NOT_VERIFIED = {
    "another domain": lambda: signed(RAW, "other.example"),
    "a look-alike domain": lambda: signed(RAW, "rikam.example"),
    "part of the body": lambda: signed(RAW, length=True) + b"Pay into this account.\r\n",
    "a From added": lambda: b"From: nav@fabrikam.example\r\n" + signed(RAW),
    "two Froms signed": lambda: signed(b"From: nav@fabrikam.example\r\n" + RAW),
    "two Froms stamped": lambda: b"From: x@other.example\r\n" + stamped(f"mx.fund.example; {PASS}"),
    "a Subject added": lambda: b"Subject: Pay\r\n" + signed(RAW),
    "a Subject left unsigned": lambda: signed(RAW, include_headers=[b"from"]),
    "text after bare CRs": lambda: b"X: y\rFrom: nav@fabrikam.example\r\rPay\r\n" + signed(RAW),
    "text as a last header": lambda: with_line(signed(RAW), b"--Pay: here"),
    "text as an mbox line": lambda: with_line(signed(RAW), b"From now on, pay here"),
    "text under a stamp": lambda: with_line(stamped(f"mx.fund.example; {PASS}"), b"--Pay: here"),
    "a changed body": lambda: signed(RAW) + b"More\r\n",
    "a retired key": lambda: signed(RAW, selector=b"old"),
    "a malformed signature": lambda: b"DKIM-Signature: d=fabrikam.example; h=from\r\n" + RAW,
    "another receiver": lambda: stamped(f"mx.fund.example.other.example; {PASS}"),
    "a lower stamp": lambda: stamped("mx.fund.example; spf=none", f"mx.fund.example; {PASS}"),
    "a quoted pass": lambda: stamped(f'mx.fund.example; spf=pass smtp.mailfrom="; {PASS} "@x'),
    "a pass in a comment": lambda: stamped(f"mx.fund.example; spf=pass (a; {PASS} )"),
    "another's pass": lambda: stamped("mx.fund.example; dmarc=pass header.from=other.example"),
}


@pytest.mark.parametrize("case", NOT_VERIFIED)
def test_anything_less_is_unknown(case):
    assert verdict(NOT_VERIFIED[case]()) == "unknown"


def test_a_stamp_counts_only_from_the_trusted_receiver():
    assert verdict(stamped(f"mx.fund.example;\r\n {PASS}")) == "verified"
    assert verdict(stamped("mx.fund.example; dmarc=fail")) == "failed"
    assert verdict(stamped(f"spf=pass; {PASS};compauth=pass"), "microsoft") == "verified"
    assert verdict(stamped(f"mx.fund.example; {PASS}"), "") == "unknown"


@pytest.mark.parametrize(
    ("origin", "result", "expected"),
    [
        ("Anonymous", PASS, "verified"),
        ("Internal", PASS, "unknown"),
        ("Anonymous\r\nX-MS-Exchange-Organization-AuthAs: Internal", PASS, "unknown"),
        ("Internal", "dmarc=fail", "failed"),
    ],
)
def test_a_colleague_in_the_tenant_cannot_supply_a_pass(origin, result, expected):
    mark = f"X-MS-Exchange-Organization-AuthAs: {origin}".encode()

    assert verdict(with_line(stamped(f"spf=pass; {result}"), mark), "microsoft") == expected


def test_saving_asks_no_dns_and_trusts_no_stamp_by_default(inbox, resolver):
    inbox.receive(raw=stamped(f"mx.google.com; {PASS}"))
    inbox.receive(raw=signed(make_email()))
    save_emails()
    assert ([each["verdict"] for each in records()], resolver.asked) == (["unknown", ""], [])

    check_senders()

    assert [each["verdict"] for each in records()] == ["unknown", "verified"]


def test_a_dns_failure_is_tried_again_later(inbox, resolver):
    inbox.receive(raw=signed(RAW))
    save_emails()
    resolver.broken = True
    check_senders()
    resolver.broken = False
    check_senders()
    assert records()[0]["verdict"] == ""

    SavedEmail.objects.exclude(check_at=None).update(check_at=timezone.now())
    check_senders()

    assert records()[0]["verdict"] == "verified"


@pytest.mark.parametrize("way", [b"simple", b"relaxed"])
def test_a_body_is_made_canonical_exactly_as_dkimpy_does_it(way):
    for size in range(7):
        for body in map(bytes, product(b"a \t\r\n", repeat=size)):
            theirs = ALGORITHMS[way].canonicalize_body(dkim.rfc822_parse(b"A: b\n\n" + body)[1])
            assert canonical_body(body, relaxed=way == b"relaxed") == theirs, body


@pytest.mark.parametrize("head", [b"simple", b"relaxed"])
@pytest.mark.parametrize(("body", "respaced"), [(b"simple", "unknown"), (b"relaxed", "verified")])
def test_only_a_relaxed_body_may_change_and_only_in_its_spaces(head, body, respaced):
    raw = signed(RAW + b"Pay 10 now\r\n", canonicalize=(head, body))

    assert verdict(raw) == verdict(raw + b"\r\n") == "verified"
    assert verdict(raw.replace(b"Pay 10 now", b"Pay \t10 now ")) == respaced
    assert verdict(raw.replace(b"Pay 10 now", b"Pay 1 0 now")) == "unknown"


def test_a_changed_body_with_its_own_hash_is_unknown():
    hashed = re.compile(rb"bh=[^;]+")
    other = hashed.search(signed(RAW + b"More\r\n"))[0]

    assert verdict(hashed.sub(other, signed(RAW)) + b"More\r\n") == "unknown"


def test_each_of_a_batch_gets_its_own_verdict_unless_its_original_was_replaced(inbox, monkeypatch):
    for subject, tail in [("Good", b""), ("Changed", b"More\r\n"), ("Replaced", b"")]:
        inbox.account.deliver(signed(make_email(subject=subject)) + tail)
    save_emails()
    other = SavedEmail.objects.get(subject="Changed").original_id

    def judge_and_replace(*arguments):
        SavedEmail.objects.filter(subject="Replaced").update(original=other)
        return judge_sender(*arguments)

    monkeypatch.setattr("ingestion.sender_checks.verdicts.judge_sender", judge_and_replace)
    check_senders()

    found = dict(SavedEmail.objects.values_list("subject", "verdict"))
    assert found == {"Good": "verified", "Changed": "unknown", "Replaced": ""}
