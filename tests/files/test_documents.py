import io
import zipfile

import pytest

from common.errors import InvalidInput
from files.content import text_of
from files.models import File, FileText, FileWords
from files.search import FileQuery, find_files
from files.store import blobs
from files.text import read_documents
from files.uploads import upload
from tests.support.actors import SYSTEM
from tests.support.api_client import api_client
from tests.support.workflows import run
from vaults.models import Vault
from workflows.table import Table

pytestmark = pytest.mark.django_db


def pdf(*pages):
    font = "/Resources<</Font<</F<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>>>"
    kids = " ".join(f"{3 + 2 * number} 0 R" for number in range(len(pages)))
    objects = ["<</Type/Catalog/Pages 2 0 R>>", f"<</Type/Pages/Count {len(pages)}/Kids[{kids}]>>"]
    for text in pages:
        drawn = f"BT /F 12 Tf 20 50 Td ({text}) Tj ET"
        objects += [
            f"<</Type/Page/Parent 2 0 R/MediaBox[0 0 300 99]{font}"
            f"/Contents {len(objects) + 2} 0 R>>",
            f"<</Length {len(drawn)}>>stream\n{drawn}\nendstream",
        ]
    body = "".join(f"{n} 0 obj\n{each}\nendobj\n" for n, each in enumerate(objects, 1))
    return f"%PDF-1.4\n{body}trailer<</Root 1 0 R>>\n%%EOF".encode()


def docx(body):
    packed = io.BytesIO()
    space = "http://schemas.openxmlformats.org/wordprocessingml/2006/main"
    with zipfile.ZipFile(packed, "w") as package:
        package.writestr("word/document.xml", f'<document xmlns="{space}">{body}</document>')
    return packed.getvalue()


def stored(name, data):
    return upload(name, data, Vault.default(), SYSTEM)


WORD = (
    "<p><pPr><tabs><tab/></tabs></pPr><r><t>Capi</t></r><del><r><delText>x</delText></r></del>"
    "<r><t>tal call</t></r></p><tbl><tr><tc><p><r><t>Due</t></r></p></tc>"
    "<tc><p><r><t>100</t></r></p></tc></tr></tbl>"
)


@pytest.mark.parametrize(
    ("name", "data", "text"),
    [
        ("a.pdf", pdf("Capital call", "Page two"), "Capital call\n\nPage two"),
        ("a.docx", docx(WORD), "Capital call\nDue\t100"),
        ("a.html", b"<script>hidden()</script><p>Capital call</p>", "Capital call"),
        ("a.txt", "Capital call for Zoë".encode("utf-16"), "Capital call for Zoë"),
    ],
    ids=["pdf", "docx", "html", "text"],
)
def test_the_worker_reads_new_files_and_search_then_covers_them(name, data, text):
    file, _ = stored(name, data), stored("logo.png", b"\x89PNG")
    assert not find_files(SYSTEM, FileQuery("capital")).exists()

    read_documents()

    assert list(find_files(SYSTEM, FileQuery("capital"))) == [file]
    assert FileText.objects.get().text == text_of(file, SYSTEM) == text
    assert not File.objects.exclude(text_due=None).exists()


def test_a_scan_says_so(client, editor):
    scan, mixed = stored("scan.pdf", pdf("")), stored("mixed.pdf", pdf("<b>Cover", ""))

    read_documents()

    with pytest.raises(InvalidInput, match="probably a scan"):
        text_of(scan, SYSTEM)
    assert "may be scans: 1 of 2" in text_of(mixed, SYSTEM)
    assert "probably a scan" in client.get(f"/files/{scan.pk}/").text
    assert "&lt;b&gt;Cover" in client.get(f"/files/{mixed.pk}/").text


def test_a_damaged_file_holds_up_no_other():
    stored("bad.pdf", b"%PDF-1.4 and no more"), stored("good.txt", b"Fine")

    read_documents()

    assert [each.failed for each in FileText.objects.order_by("pk")] == [True, False]


def test_a_text_that_is_cut_says_so(monkeypatch):
    monkeypatch.setattr("files.text.MOST_CHARACTERS", 4)
    stored("long.txt", b"Capital call" * 9)

    read_documents()

    kept = FileText.objects.get()
    assert (kept.text, kept.note[:14]) == ("Capi", "Only its first")


@pytest.mark.parametrize("dry_run", [False, True])
def test_the_step_outputs_the_text_and_keeps_it_unless_it_is_a_dry_run(dry_run):
    stored("a.txt", b"Capital call")

    done = run("{name: Read, steps: [{action: read_document, with: {file: a.txt}}]}", dry_run)

    assert [row.values["Text"] for row in Table(done.steps.get())] == ["Capital call"]
    assert FileText.objects.exists() != dry_run


def test_the_api_reads_a_file_that_the_worker_has_not_come_to():
    file, picture = stored("a.html", b"<p>Capital call</p>"), stored("a.png", b"\x89PNG")
    http = api_client("read").http

    reply = http.get(f"/api/v1/files/{file.pk}/text/")

    assert reply.json() == {"text": "Capital call", "note": "", "failed": False}
    assert http.get(f"/api/v1/files/{picture.pk}/text/").status_code == 400


def test_a_damaged_file_among_others_fails_alone():
    contents = [pdf("First"), b"%PDF-1.4 cut off", pdf("Second"), pdf("Third")]
    for number, data in enumerate(contents):
        stored(f"{number}.pdf", data)

    read_documents()

    found = FileText.objects.order_by("file").values_list("text", "failed")
    assert list(found) == [("First", False), ("", True), ("Second", False), ("Third", False)]


@pytest.mark.parametrize(
    ("limit", "value"),
    [
        ("MOST_CHARACTERS", 10),
        ("BYTES_A_COMMIT", 1),
        ("FILES_A_COMMIT", 2),
        ("SECONDS_A_COMMIT", 0),
    ],
)
def test_files_that_one_commit_has_no_room_for_go_into_the_next(monkeypatch, limit, value):
    monkeypatch.setattr(f"files.text.{limit}", value)
    words = [f"word{number}x" for number in range(5)]
    files = [stored(f"{number}.txt", word.encode()) for number, word in enumerate(words)]

    read_documents()

    assert [find_files(SYSTEM, FileQuery(word)).get() for word in words] == files


def test_a_fault_of_the_store_keeps_what_was_read_and_delays_only_its_own_file(monkeypatch):
    first, bad, last = (stored(f"{name}.txt", name.encode()) for name in ("first", "bad", "last"))
    open_blob = blobs.open_blob

    def unless_bad(sha256):
        if sha256 == bad.blob_id:
            raise blobs.StorageDown("The file store cannot be read.")
        return open_blob(sha256)

    monkeypatch.setattr(blobs, "open_blob", unless_bad)
    with pytest.raises(blobs.StorageDown):
        read_documents()
    assert FileText.objects.get().file == first

    read_documents()

    assert {each.file for each in FileText.objects.all()} == {first, last}
    assert File.objects.exclude(text_due=None).get() == bad


def test_a_file_that_is_deleted_while_others_are_read_leaves_no_text(monkeypatch):
    gone, kept = stored("gone.txt", b"Secret"), stored("kept.txt", b"Fine")
    open_blob = blobs.open_blob

    def delete_and_open(sha256):
        if sha256 == kept.blob_id:
            File.objects.filter(pk=gone.pk).delete()
        return open_blob(sha256)

    monkeypatch.setattr(blobs, "open_blob", delete_and_open)
    read_documents()

    assert FileText.objects.get().file == kept
    assert list(FileWords.objects.values_list("pk", flat=True)) == [kept.pk]


def test_a_long_text_with_a_few_accents_is_found_like_a_short_one():
    file = stored("a.txt", ("Fund,NAV\n" * 500 + "Européen Straße™ Жук co\xadop").encode())

    read_documents()

    assert find_files(SYSTEM, FileQuery("europeen strasse жук coop")).get() == file
