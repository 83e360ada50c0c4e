import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from common.errors import InvalidInput
from common.text import is_from
from core.search import index
from files.models import Blob
from files.text import read_due_files
from ingestion.email_objects import EMAIL
from ingestion.saving.filters import EnvelopeFilter
from ingestion.search import index_emails
from records.models import DataObject, EmailWords, SavedEmail
from tables.data_objects import data_object_for, stored
from tables.filters import Query, find_records
from tests.support.actors import SYSTEM
from tests.support.saving import MONDAY, save_emails
from vaults.models import Vault

pytestmark = pytest.mark.django_db


def found(search):
    return [
        email.subject
        for email in find_records(DataObject.objects.get(), Query(search), SYSTEM).emails
    ]


def keep(body, subject="Kept"):
    email = SavedEmail.objects.create(
        object=stored(data_object_for("Mail", EMAIL, Vault.default(), SYSTEM)),
        vault=Vault.default(),
        key=SavedEmail.objects.count(),
        fingerprint=SavedEmail.objects.count(),
        original=Blob.objects.get_or_create(sha256="0", size=0)[0],
        received=MONDAY,
        subject=subject,
        body=body,
    )
    index_emails([email.pk])
    return email


@pytest.mark.parametrize("few", [0, index.FEW], ids=["many matches", "few matches"])
def test_a_saved_email_is_found_at_once_by_each_of_its_parts(inbox, monkeypatch, few):
    monkeypatch.setattr(index, "FEW", few)
    inbox.receive("Other")
    inbox.receive(
        "Margin call",
        sender="Zoë <desk@contoso.example>",
        body="Please wire the collateral.",
        attachments={"swap_terms.csv": b"1", "setup.exe": b"MZ\0"},
    )
    save_emails()

    for search in (
        "MARGIN",
        "zoe",
        "desk@contoso.example",
        "collat",
        "terms",
        "setup",
        "wire call",
    ):
        assert found(search) == ["Margin call"], search
    assert found("margin figures") == []
    assert found("example") == ["Margin call", "Other"]


@pytest.mark.parametrize(
    ("body", "finds", "does_not_find"),
    [
        ("请查收今日基金净值报告", ["净值", "基金净值报告", "告", "净值 查收"], ["值净", "基值"]),
        ("2026年NAV報告書を送ります", ["nav", "報告書", "2026年", "送り"], ["報書"]),
        ("ﾃﾞｰﾀ", ["データ"], ["テータ"]),
        ("순자산가치를 보냅니다", ["가치"], ["가자"]),
        ("รายงานมูลค่าสินทรัพย์", ["มูลค่า"], ["ราคา"]),
        ("Отчёт о СТОИМОСТИ", ["отчет", "стоимост"], ["стоимость"]),
        ("मासिक रिपोर्ट", ["रिपोर्ट"], ["मौसम"]),
        ("التَّقْرِير الشهري", ["التقرير"], ["السنوي"]),
        ("Straße İSTANBUL re\u0301sume\u0301", ["STRASSE", "ıstanbul", "résumé"], ["st"]),
        ("Acme™ in\u00advoice ＦＵＬＬ", ["acme", "invoice", "full"], ["voice"]),
    ],
)
def test_any_script_is_searched(body, finds, does_not_find):
    keep(body)

    assert [search for search in finds + does_not_find if found(search)] == finds


def test_what_is_typed_is_never_syntax():
    keep("cats and dogs", "Both")
    keep("cats", "One")

    for search in ('"cats" AND dogs', "cats -dogs", "cats & !dogs", "(dogs*", "dogs:* | 'cats\\"):
        assert found(search) == ["Both"], search
    for search in ("cats OR dogs", "cats NOT dogs", "NEAR(cats dogs)", "words:cats", "*", "%", '"'):
        assert found(search) == [], search


@settings(max_examples=60)
@given(st.text(st.characters(codec="utf-8", exclude_characters="\0"), max_size=60))
def test_any_text_finds_itself(text):
    email = keep(f"{text} marker")

    assert email in find_records(email.object, Query(f"{text} marker"), SYSTEM).emails


def test_a_text_too_large_for_the_index_is_saved_and_found_by_its_start():
    letters = [chr(0x4E00 + number) for number in range(600)]
    keep("opening " + "x" * 5000 + "".join(a + b for a in letters for b in letters), "S" * 9000)

    assert len(found("opening")) == len(found("x" * 100)) == 1


def test_a_search_past_the_limit_is_refused():
    keep("")

    with pytest.raises(InvalidInput, match="200 characters"):
        found("word " * 41)


def test_deleting_an_email_deletes_its_words():
    gone, kept = keep("secret").pk, keep("secret").pk

    SavedEmail.objects.filter(pk=gone).delete()

    assert [words.pk for words in EmailWords.objects.filter(pk__in=[gone, kept])] == [kept]


@pytest.mark.parametrize("few", [0, index.FEW], ids=["many matches", "few matches"])
def test_each_word_may_be_in_the_email_or_in_any_of_its_files(inbox, monkeypatch, few):
    monkeypatch.setattr(index, "FEW", few)
    inbox.receive("March", attachments={"a.csv": b"ISIN\nLU0123456789\n", "b.txt": b"Zurich"})
    inbox.receive("April", body="Zurich", attachments={"a.csv": b"ISIN\nGB0002634946\n"})
    save_emails()
    read_due_files(60)

    assert found("LU0123456789") == found("march lu0123 zurich") == ["March"]
    assert sorted(found("isin")) == sorted(found("zurich")) == ["April", "March"]
    assert found("april LU0123456789") == []


SENDERS = [
    "Fabrikam <NAV@fabrikam.example>",
    "navin.shah@fabrikam.example",
    "nav@eu.fabrikam.example",
    "nav@fabrikam-payments.example",
    "nav@notfabrikam.example",
    "nav@fabrikam.example.evil.example",
    '"nav@fabrikam.example" <x@evil.example>',
    "n_v@fabrikam.example",
    "nav@xn--bcher-kva.example",
]


def test_the_from_filter_takes_what_save_emails_takes(inbox):
    for number, sender in enumerate(SENDERS):
        inbox.receive(str(number), sender=sender)
    save_emails()
    source = DataObject.objects.get()

    for wanted, numbers in {
        "nav@fabrikam.example": "0",
        "Fabrikam.example": "0127",
        "@fabrikam.example": "0127",
        "n_v@fabrikam.example": "7",
        "nav@fabrikam.example, evil.example": "056",
        "bücher.example": "8",
        "fabrikam.exam": "",
    }.items():
        listed = find_records(source, Query(filters={"from": wanted}), SYSTEM).emails
        rule = EnvelopeFilter(sender=wanted).sender
        taken = [e for e in source.emails.all() if any(is_from(e.from_address, s) for s in rule)]
        assert set(listed) == set(taken), wanted
        assert "".join(sorted(email.subject for email in listed)) == numbers, wanted
    with pytest.raises(InvalidInput, match="From: Give addresses"):
        find_records(source, Query(filters={"from": SENDERS[0]}), SYSTEM)
