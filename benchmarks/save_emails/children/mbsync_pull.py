"""mbsync, pulling the Inbox into a Maildir. It copies and does not parse."""

import subprocess
from pathlib import Path

from benchmarks.measuring import measured, read_job

CONFIG = """\
IMAPStore server
Host {host}
Port {port}
User {user}
Pass {password}
SSLType None
AuthMechs LOGIN

MaildirStore copy
Inbox {maildir}

Channel inbox
Far :server:
Near :copy:
Sync Pull
Create Near
SyncState *
"""


def main() -> None:
    Path("mbsyncrc").write_text(CONFIG.format(**read_job(), maildir=Path("saved").resolve()))
    with measured():
        subprocess.run(["mbsync", "--config", "mbsyncrc", "--quiet", "inbox"], check=True)


if __name__ == "__main__":
    main()
