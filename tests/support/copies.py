"""The ways in which one email comes to be met again."""

import shutil

from tests.support.saving import connect_imap


def relayed(raw):
    """Another delivery of it, with other bytes."""
    return b"X-Relay: mx2.fund.example\r\n" + raw


def rename_login(inbox, dovecot, **config):
    renamed = dovecot.new_account()
    shutil.rmtree(renamed.maildir)
    inbox.account.maildir.rename(renamed.maildir)
    inbox.account = renamed
    connect_imap(renamed, **config)
