import html
from functools import partial
from importlib import import_module

import pytest
from django.apps import apps
from django.urls import reverse
from django.utils import timezone

from core.search.index import having_words
from core.search.words import terms_of
from files.models import File
from files.store import blobs
from ingestion.models import Outcome
from ingestion.saving.later_files import retry_locked
from records.bodies import html_of
from records.models import EmailWords, SavedEmail
from tests.handling import support as handling
from tests.ingestion.saving.test_unpacking import fired, listed
from tests.support import workflows
from tests.support.actors import SYSTEM
from tests.support.encryption import (
    add_key,
    ours,
    pgp,
    pgp_mime_email,
    seven_zip,
    smime,
    smime_email,
    smime_key,
    tarred,
    theirs,
)
from tests.support.mail import make_email
from tests.support.saving import save_emails
from tests.tables.loading.support import lines
from tests.tables.mail import load_mail, loading
from tests.upkeep.reprocessing import support as reprocessing
from upkeep.deletion import delete_email
from vaults.connections import move
from vaults.models import Vault
from vaults.vaults import personal_vault
from workflows.models import Handling, Run

NAV = {"nav.csv": b"Fund,NAV\nA,1.5\n"}
TABLE = "<table><tr><td>Fund<td>NAV<tr><td>A<td>1.5<tr><td>B<td>2.5</table>"
WAYS = {
    "pgp": (pgp_mime_email, ours, "encrypted.asc"),
    "smime": (smime_email, smime_key, "smime.p7m"),
}


def inline(text):
    return pgp(text.encode(), "-a").decode()


def body():
    return SavedEmail.objects.current().get().body.strip()


@pytest.mark.parametrize("key_first", [True, False])
@pytest.mark.parametrize("way", WAYS)
def test_encrypted_mail_reads_as_any_other_and_its_original_is_kept(
    inbox, editor, client, way, key_first
):
    make, pair, name = WAYS[way]
    inbox.receive(raw=make(body="It is zwölf.", html="<p>It is <b>zwölf</b>.", attachments=NAV))
    if key_first:
        add_key(pair())
    saved = save_emails()
    if not key_first:
        assert f"Locked: {name}" in saved.notes[0] and body() == ""
        page = client.get(reverse("email-detail", args=[SavedEmail.objects.get().pk])).text
        assert "This email is encrypted." in page and ">Locked<" in page
        add_key(theirs(), "Another")
        assert retry_locked() == 0
        add_key(pair())
        assert (retry_locked(), retry_locked()) == (1, 0)

    email = SavedEmail.objects.get()
    assert listed() == [(name, None), ("decrypted.eml", name), ("nav.csv", "decrypted.eml")]
    assert fired() == [name, "decrypted.eml", "nav.csv"]
    assert blobs.read(File.objects.get(name="nav.csv").blob_id) == NAV["nav.csv"]
    assert body() == "It is zwölf." and b"It is" not in blobs.read(email.original_id)
    assert "It is zwölf." in client.get(reverse("email-detail", args=[email.pk])).text
    assert "<b>zwölf</b>" in client.get(reverse("email-html", args=[email.pk])).text
    assert SavedEmail.objects.filter(pk__in=found_by("zwölf")).exists()


def found_by(word):
    return having_words(SavedEmail.objects.all(), EmailWords, terms_of(word))


def test_mail_that_was_signed_and_then_encrypted(inbox):
    add_key(smime_key())
    inbox.receive(raw=smime_email(signed=True, body="Final", attachments=NAV))

    assert (load_mail().status, lines(), body()) == ("succeeded", "A,1.5", "Final")


def test_a_key_makes_no_email_new_and_no_text_double(inbox):
    inbox.receive(raw=(raw := pgp_mime_email(body="Final", attachments=NAV)))
    save_emails()
    add_key(ours())
    inbox.receive(raw=b"Received: by elsewhere\r\n" + raw)

    assert save_emails().saved == 0  # Before the worker has tried the key.
    retry_locked()
    save_emails(file_type="csv")

    assert (body(), fired().count("nav.csv"), len(listed())) == ("Final", 1, 3)
    assert not File.objects.filter(locked=True).exists()


@pytest.mark.parametrize("as_html", [False, True])
def test_an_inline_message_gives_way_to_its_text(inbox, as_html):
    text = f"Hello\n\n{inline('It is <101> €.')}\nRegards"
    page = "".join(f"<p>{html.escape(line)}&nbsp;</p>" for line in text.splitlines())
    inbox.receive(body=None if as_html else text, html=page if as_html else None)
    save_emails()
    assert File.objects.get().locked

    add_key(ours())
    retry_locked()

    assert body().split() == ["Hello", "It", "is", "<101>", "€.", "Regards"]
    assert ("&lt;101&gt;" in html_of(SavedEmail.objects.get().pk)) == as_html


def test_a_file_that_was_sent_as_the_text_is_a_file(inbox):
    add_key(ours())
    inbox.receive(body=pgp(NAV["nav.csv"], "-a --set-filename nav.csv").decode())

    assert (load_mail().status, lines()) == ("succeeded", "A,1.5")


@pytest.mark.parametrize(
    "make",
    [
        lambda: pgp_mime_email(body="See below.", html=TABLE),
        lambda: make_email(body=inline("Fund,NAV,Date\nA,1.5,2026-03-02\nB,2.5,2026-03-02")),
    ],
    ids=["mime", "inline"],
)
def test_a_table_in_an_encrypted_text_is_read(inbox, make):
    add_key(ours())
    inbox.receive(raw=make())

    assert load_mail().status == "succeeded"
    assert [line[:5] for line in lines().split()] == ["A,1.5", "B,2.5"]


def test_an_encrypted_table_that_a_reply_quotes_is_not_read_again(inbox):
    add_key(ours())
    old = inline("Fund,NAV,Date\nA,1.5,2026-03-02\nB,2.5,2026-03-02")
    quote = "-----Original Message-----\nFrom: nav@fabrikam.example\nSent: Monday\nSubject: NAV"
    inbox.receive("RE: NAV", body=f"Thanks.\n\n{quote}\n\n{old}")

    assert "has no table" in load_mail().error and "B,2.5" in body()


def test_a_forwarded_encrypted_email_gives_its_files_but_not_its_text(inbox):
    add_key(ours())
    inbox.receive(body="FYI", attachments={"a.eml": pgp_mime_email(attachments=NAV)})

    assert (load_mail().status, lines(), body()) == ("succeeded", "A,1.5", "FYI")


def test_filters_go_by_the_decrypted_email(inbox):
    add_key(ours())
    inbox.receive(raw=pgp_mime_email("Note", body="Late today"))
    inbox.receive(raw=pgp_mime_email("Pack", body="Final", attachments=NAV | {"a.txt": b"1"}))

    assert save_emails(only_emails_with_attachments=True, dry_run=True).subjects == ["Pack"]
    assert save_emails(body_contains="late", dry_run=True).subjects == ["Note"]
    assert save_emails(file_type="csv").subjects == ["Pack"]
    assert listed("attachments_not_saved") == [("a.txt", "decrypted.eml")]


@pytest.mark.parametrize(
    "make",
    [
        partial(pgp_mime_email, name="OpenPGP encrypted message.asc"),
        partial(pgp_mime_email, name="ATT00002.bin"),
        partial(pgp_mime_email, options="--set-filename mime.txt"),
        lambda **content: smime_email(**content).replace(b"smime.p7m", b"Secure mail.p7m"),
    ],
    ids=["named", "renamed", "own name", "smime"],
)
@pytest.mark.parametrize("key_first", [True, False])
def test_an_encrypted_text_is_known_whatever_its_part_is_called(inbox, make, key_first):
    inbox.receive(raw=make(body="Final", attachments=NAV))
    if not key_first:
        assert save_emails(body_contains="final").failed == 1
        save_emails()
    add_key(ours()), add_key(smime_key(), "Other")
    retry_locked()

    assert save_emails(body_contains="final", file_type="csv").left_out == 0
    assert (body(), listed()[-1]) == ("Final", ("nav.csv", "decrypted.eml"))


def test_a_pasted_text_that_gpg_read_from_a_file_is_the_text(inbox):
    add_key(ours())
    inbox.receive(body=pgp(b"Final", "-a --set-filename note.txt").decode())

    assert (save_emails(body_contains="final").saved, body()) == (1, "Final")


def test_a_text_that_openssl_encrypted_with_no_headers_is_the_text(inbox):
    add_key(smime_key())
    inbox.receive(raw=b"From: nav@fabrikam.example\r\n" + smime(b"Final\n", "-aes256"))

    assert (save_emails(body_contains="final").saved, body()) == (1, "Final")


def test_a_reprocess_judges_the_decrypted_text(inbox):
    add_key(ours())
    inbox.receive(raw=pgp_mime_email(body="Final", attachments=NAV))
    save = reprocessing.step("save_emails", mailbox="ops", body_contains="final")
    reprocessing.run(save, reprocessing.READ, reprocessing.APPEND)

    assert reprocessing.outcomes(reprocessing.reprocess()) == ["same"]


def test_an_edit_is_not_blamed_for_encrypted_mail_that_matched_before_it(inbox, time_machine):
    add_key(ours())
    handling.activate(handling.save(body_contains="final"), handling.READ, handling.LOAD)
    handling.run()
    inbox.receive(at=timezone.now(), raw=pgp_mime_email(body="Final", attachments=NAV))
    time_machine.move_to(timezone.now() + handling.DAY)

    handling.apply(handling.save(body_contains="fin"), handling.READ, handling.LOAD)
    handling.run()

    assert (workflows.stuck(), lines()) == ([], "A,1.5")


def test_what_was_decrypted_still_goes_on_after_its_key_is_removed(inbox):
    key = add_key(ours())
    inbox.receive(raw=pgp_mime_email(body="Final", attachments=NAV | {"a.txt": b"1"}))
    save_emails()
    key.delete()

    workflows.run("{name: B, steps: [{action: save_emails, with: {mailbox: ops, file_type: csv}}]}")

    handed = File.objects.filter(pk__in=Handling.objects.get().files).order_by("pk")
    assert [each.name for each in handed] == ["encrypted.asc", "decrypted.eml", "nav.csv"]
    assert not File.objects.filter(locked=True).exists()


def test_the_text_is_decrypted_even_if_no_attachment_is_saved(inbox):
    add_key(ours())
    inbox.receive(raw=pgp_mime_email(body="Final", attachments=NAV))

    save_emails(save_attachments=False)

    assert (body(), listed("attachments_not_saved")) == ("Final", [("nav.csv", "decrypted.eml")])


def test_a_filter_on_the_text_waits_for_the_key(inbox):
    inbox.receive(raw=pgp_mime_email("Wanted", body="Final"))
    inbox.receive(raw=pgp_mime_email("Other", body="Estimate"))
    for _ in range(2):  # After which the next try has to wait.
        assert save_emails(body_contains="final").failed == 2
    assert "Add its private key" in Outcome.objects.first().reason

    add_key(ours())
    saved = save_emails(body_contains="final")

    assert (saved.subjects, saved.left_out, saved.failed) == (["Wanted"], 1, 0)


@pytest.mark.parametrize(
    ("trigger", "first"),
    [
        ("{type: email_received, mailbox: ops}", ""),
        ("file_received", ""),
        ("manual", "{action: save_emails, with: {mailbox: ops}}"),
    ],
    ids=["email", "file", "save"],
)
def test_adding_the_key_loads_what_had_failed_once(inbox, trigger, first):
    text = loading("mode: append", first=first, trigger=trigger)
    if not first:  # A trigger takes only mail that arrives once it is active.
        workflows.activate(text).schedules.update(due_at=timezone.now())
    inbox.receive(at=timezone.now(), raw=pgp_mime_email(attachments=NAV))
    if first:
        workflows.run(text)
    else:
        save_emails()
    workflows.settle()
    assert "no private key for its sender" in Handling.objects.needing_attention().get().reason

    add_key(ours())
    retry_locked()
    workflows.settle()
    runs = Run.objects.count()
    add_key(theirs(), "Another")
    retry_locked()
    workflows.settle()

    assert (lines(), workflows.stuck(), Run.objects.count()) == ("A,1.5", [], runs)
    assert not Run.objects.filter(status="failed", redone_by=None).exists()
    assert "nav.csv" in File.objects.filter(
        pk__in=[pk for each in Handling.objects.all() for pk in each.files]
    ).values_list("name", flat=True)


@pytest.mark.parametrize(
    ("name", "pack"),
    [("a.7z", seven_zip), ("a.tar.gz.gpg", lambda files: pgp(tarred(files, "-z")))],
)
def test_a_table_is_read_from_an_archive(inbox, name, pack):
    add_key(ours())
    inbox.receive(attachments={name: pack(NAV)})

    assert (load_mail().status, lines()) == ("succeeded", "A,1.5")


def test_deleting_the_email_deletes_what_was_decrypted(inbox):
    add_key(ours())
    inbox.receive(body=inline("Final"))
    save_emails()

    delete_email(SavedEmail.objects.get(), SYSTEM)

    assert (File.objects.count(), save_emails(subject_contains="NAV").saved) == (0, 0)


def test_what_an_earlier_release_saved_is_opened_and_triggers_nothing(inbox):
    inbox.receive(raw=pgp_mime_email(body="Final", attachments=NAV))
    inbox.receive(attachments={"public.asc": b"-----BEGIN PGP PUBLIC KEY BLOCK-----"})
    save_emails(unpack=False)

    import_module("ingestion.migrations.0012_encrypted_files").lock_encrypted_files(apps)
    assert File.objects.get(locked=True).name == "encrypted.asc"
    add_key(ours())

    assert retry_locked() == 1 and "nav.csv" not in fired()
    assert File.objects.get(name="nav.csv").attachment.email.body.strip() == "Final"


class TestWhatAKeyMayOpen:
    @pytest.fixture(autouse=True)
    def _mail(self, inbox):
        self.board, self.other = (Vault.objects.create(name=n, limited=True) for n in ("A", "B"))
        inbox.receive(raw=pgp_mime_email(body="Final", attachments=NAV))

    def is_opened(self, **settings):
        save_emails(**settings)
        retry_locked()
        assert SavedEmail.objects.filter(body__contains="Final").count() == fired().count("nav.csv")
        return File.objects.filter(name="nav.csv").exists()

    def test_not_the_mail_of_other_vaults_or_senders(self, inbox, editor):
        add_key(ours(), "Limited", vault=self.other)
        add_key(ours(), "Personal", vault=personal_vault(editor))
        add_key(ours(), "For others", senders="contoso.example")

        assert not self.is_opened()

    def test_the_mail_of_its_own_vault(self, inbox):
        move(inbox.connection, self.board, SYSTEM)
        key = add_key(ours(), vault=self.other)
        assert not self.is_opened()

        move(key, self.board, SYSTEM)

        assert self.is_opened()

    @pytest.mark.parametrize("was_closed", [True, False])
    def test_not_what_its_mailbox_left_in_another_vault(self, inbox, was_closed):
        if was_closed:
            move(inbox.connection, self.other, SYSTEM)
        save_emails()
        old = SavedEmail.objects.get()
        move(inbox.connection, self.board, SYSTEM)
        add_key(ours(), vault=self.board)

        save_emails(file_type="csv")
        retry_locked()

        assert not File.objects.filter(vault=old.vault, parent__isnull=False).exists()
        assert "Final" not in SavedEmail.objects.get(pk=old.pk).body
