import time

from common.spool import Spool, Spooled
from files.store.folder import DurableFolderStorage


def test_files_of_one_spool_keep_their_bytes_when_written_side_by_side(tmp_path):
    spool, wanted = Spool(), {f"ab/{number}": b"%04d" % number for number in range(32)}
    for data in wanted.values():
        spool.append(data)
    seek = spool._file.seek
    spool._file.seek = lambda at: (seek(at), time.sleep(0.002))  # Another thread gets its turn.

    parts = {name: Spooled(spool, 4 * at, 4 * at + 4) for at, name in enumerate(wanted)}
    DurableFolderStorage(tmp_path).save_durably(parts)

    assert {name: (tmp_path / name).read_bytes() for name in wanted} == wanted
