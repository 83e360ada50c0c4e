from datetime import timedelta
from functools import partial

import pytest
from django.utils import timezone
from pydantic import ValidationError

from ingestion.saving.later_files import retry_locked
from outbound.copying.folder import ServerFolder
from outbound.copying.settings import CopyFilesSettings
from tests.outbound.copying.conftest import Target, log_of
from tests.support.encryption import add_key, ours, pgp, pgp_mime_email, seven_zip
from tests.support.mail import make_email
from tests.support.saving import MONDAY
from tests.support.workflows import retry_all, settle, stuck
from tests.tables.mail import output
from vaults.models import Pace

replace = partial(Target.dump, path="{{name}}", when_name_is_taken="replace")
NAV = "dump/nav.csv"


def test_the_name_holds_the_last_file_and_a_second_run_writes_nothing(inbox, target):
    inbox.receive(attachments={"nav.csv": b"first"})
    replace(target)
    inbox.receive(attachments={"nav.csv": b"second"})
    inbox.receive(attachments={"nav.csv": b"third"})

    second, third = replace(target), replace(target)

    assert (second.error, third.error, target.held()) == ("", "", {NAV: b"third"})
    assert "Copied 1 file" in log_of(second)
    assert "1 in place of another, 2 superseded" in log_of(second)
    assert "Copied 0 files" in log_of(third) and "1 already there" in log_of(third)


def only(target, subject, **settings):
    return replace(target, save={"subject_contains": subject}, **settings)


def test_an_older_file_never_replaces_a_later_one(inbox, folder):
    for subject, data in {"One": b"1", "Two": b"2", "Three": b"1"}.items():
        inbox.receive(subject, attachments={"nav.csv": data})
    only(folder, "One")
    assert "already there" in output(only(folder, "Three"), "copy_files")

    late = only(folder, "Two", folder="", path="dump/{{name}}")

    assert (late.status, folder.held()) == ("succeeded", {NAV: b"1"})
    assert "superseded" in output(late, "copy_files")


def test_a_retry_does_not_bring_back_what_has_been_corrected(inbox, folder):
    (folder.server / NAV).mkdir(parents=True)
    inbox.receive("Wrong", attachments={"nav.csv": b"wrong"})
    assert "no plain file" in only(folder, "Wrong").error
    (folder.server / NAV).rmdir()
    inbox.receive("Right", attachments={"nav.csv": b"right"})
    only(folder, "Right")

    retry_all()

    assert (folder.held(), stuck()) == ({NAV: b"right"}, [])


def test_a_date_in_the_future_does_not_hold_the_name(inbox, folder, time_machine):
    inbox.receive("Odd", at=timezone.now() + timedelta(days=900), attachments={"nav.csv": b"1"})
    replace(folder)
    time_machine.move_to(timezone.now() + timedelta(hours=2))
    inbox.receive(at=timezone.now(), attachments={"nav.csv": b"2"})

    replace(folder)

    assert folder.held() == {NAV: b"2"}


@pytest.mark.parametrize("dry_run", [False, True])
def test_two_files_of_one_email_do_not_replace_each_other(inbox, folder, dry_run):
    inbox.receive(at=MONDAY, attachments={"a.csv": b"a", "b.csv": b"b"})
    folder.dump(folder="elsewhere")

    finished = replace(folder, path="nav.csv", dry_run=dry_run)

    assert "another file of the same email" in finished.error + log_of(finished)
    assert folder.held().get(NAV) == (None if dry_run else b"a")


@pytest.mark.parametrize(
    "make",
    [
        lambda files: pgp_mime_email(attachments=files),
        lambda files: make_email(attachments={"nav.7z": seven_zip(files)}),
    ],
    ids=["pgp", "7z"],
)
def test_a_container_does_not_take_the_name_of_what_it_holds(inbox, folder, make):
    add_key(ours())
    inbox.receive(raw=make({"today.csv": b"1", "notes.pdf": b"2"}))

    finished = replace(folder, path="nav.csv", save={"file_type": "csv"})

    assert (finished.error, folder.held()) == ("", {NAV: b"1"})


def test_a_locked_file_leaves_the_old_one_until_its_key_comes(inbox, folder):
    inbox.receive(attachments={"nav.csv": b"old"})
    replace(folder, path="nav.csv")
    inbox.receive(attachments={"nav.csv.gpg": pgp(b"new")})

    assert "no private key" in replace(folder, path="nav.csv").error
    assert folder.held() == {NAV: b"old"}
    add_key(ours())
    retry_locked()
    settle()

    assert (folder.held(), stuck()) == ({NAV: b"new"}, [])


def test_a_dry_run_says_what_it_would_replace(inbox, folder):
    inbox.receive(attachments={"nav.csv": b"new"})
    folder.dump(path="{{name}}")
    (folder.server / NAV).write_bytes(b"theirs")

    dry = replace(folder, dry_run=True)

    assert "would be replaced" in output(dry, "copy_files") and folder.held() == {NAV: b"theirs"}


def test_a_reader_keeps_the_whole_old_file_and_its_right_to_the_new(inbox, folder, monkeypatch):
    (path := folder.server / NAV).parent.mkdir(parents=True)
    path.write_bytes(b"old")
    path.chmod(0o640)
    inbox.receive(attachments={"nav.csv": b"new"})
    write, turns = ServerFolder.replace, []

    def noting_turns(*arguments):
        turns.append(Pace.objects.filter(key__startswith="replace").exclude(holder="").count())
        write(*arguments)

    monkeypatch.setattr(ServerFolder, "replace", noting_turns)
    with path.open("rb") as reader:
        replace(folder)

        assert (reader.read(), path.read_bytes(), turns) == (b"old", b"new", [1])
    assert path.stat().st_mode & 0o777 == 0o640


def test_a_link_is_neither_followed_nor_replaced(inbox, folder, tmp_path):
    (private := tmp_path / "private").write_bytes(b"private")
    (folder.server / NAV).parent.mkdir(parents=True)
    (folder.server / NAV).symlink_to(private)
    inbox.receive(attachments={"nav.csv": b"new"})

    assert "no plain file" in replace(folder).error
    assert private.read_bytes() == b"private" and (folder.server / NAV).is_symlink()


def test_an_sftp_server_that_cannot_do_it_in_one_step_keeps_the_old_file(inbox, sftp):
    sftp.server.replaces = False
    inbox.receive(attachments={"nav.csv": b"old"})
    replace(sftp)
    inbox.receive(attachments={"nav.csv": b"new"})

    assert "would not replace it in one step" in replace(sftp).error
    assert sftp.held() == {NAV: b"old"}


def test_a_post_cannot_replace():
    with pytest.raises(ValidationError, match="POST replaces nothing"):
        CopyFilesSettings(when_name_is_taken="replace", http_method="post")
