import gzip
import io
import re

from files.unpack.container import Container, Member, Packed, Stream, pieces


def _open(packed: Packed) -> Stream:
    yield Member(re.sub(r"(?i)\.gz(ip)?\Z", "", re.sub(r"(?i)\.tgz\Z", ".tar", packed.name)))
    yield from pieces(gzip.GzipFile(fileobj=io.BytesIO(packed.data)).read)


GZIP = Container(lambda name, content_type, head: head.startswith(b"\x1f\x8b\x08"), _open)
