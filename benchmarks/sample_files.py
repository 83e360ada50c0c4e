"""Valid PDF, XLSX, CSV and PNG files of a given size, for generated mail."""

import io
import random
import struct
import zipfile
import zlib
from collections.abc import Callable

OOXML = "http://schemas.openxmlformats.org"
SHEET = "application/vnd.openxmlformats-officedocument.spreadsheetml"

Position = tuple[str, int, str]


def position(rng: random.Random) -> Position:
    bits = rng.getrandbits(80)
    return f"XS{bits % 10**10:010d}", (bits >> 34) % 500_000, f"{(bits >> 54) / 10**5:.4f}"


def _pdf(rng: random.Random, title: str, size: int) -> bytes:
    """One page: a line of text above a grey image that makes up the size."""
    height = (size - 1000) // 500
    text = f"BT /F1 14 Tf 50 790 Td ({title}) Tj ET 500 0 0 600 50 150 cm /I1 Do".encode("cp1252")
    objects = [
        b"<</Type/Catalog/Pages 2 0 R>>",
        b"<</Type/Pages/Kids[3 0 R]/Count 1>>",
        b"<</Type/Page/Parent 2 0 R/MediaBox[0 0 595 842]/Contents 4 0 R"
        b"/Resources<</Font<</F1 5 0 R>>/XObject<</I1 6 0 R>>>>>>",
        b"<</Length %d>>\nstream\n%b\nendstream" % (len(text), text),
        b"<</Type/Font/Subtype/Type1/BaseFont/Helvetica/Encoding/WinAnsiEncoding>>",
        b"<</Type/XObject/Subtype/Image/Width 500/Height %d/ColorSpace/DeviceGray"
        b"/BitsPerComponent 8/Length %d>>\nstream\n%b\nendstream"
        % (height, 500 * height, rng.randbytes(500 * height)),
    ]
    out = bytearray(b"%PDF-1.4\n%\xe2\xe3\xcf\xd3\n")
    table = b"xref\n0 7\n0000000000 65535 f \n"
    for number, body in enumerate(objects, 1):
        table += b"%010d 00000 n \n" % len(out)
        out += b"%d 0 obj\n%b\nendobj\n" % (number, body)
    return (
        bytes(out) + table + b"trailer\n<</Size 7/Root 1 0 R>>\nstartxref\n%d\n%%%%EOF\n" % len(out)
    )


def _csv(rng: random.Random, title: str, size: int) -> bytes:
    rows = (position(rng) for _ in range(size // (len(title.encode()) + 31)))
    lines = "".join(f"{title},{isin},{units},{price}\r\n" for isin, units, price in rows)
    return ("Report,ISIN,Quantity,Price\r\n" + lines).encode()


def _xlsx(rng: random.Random, title: str, size: int) -> bytes:
    """One sheet of positions, stored without compression so that it is quick to make."""

    def text(value: str) -> str:
        return f'<c t="inlineStr"><is><t>{value}</t></is></c>'

    def link(kind: str, target: str) -> str:
        return (
            f'<Relationships xmlns="{OOXML}/package/2006/relationships"><Relationship Id="rId1" '
            f'Type="{OOXML}/officeDocument/2006/relationships/{kind}" Target="{target}"/>'
            "</Relationships>"
        )

    rows = f"<row>{text('ISIN')}{text('Quantity')}{text('Price')}{text(title)}</row>" + "".join(
        f"<row>{text(isin)}<c><v>{units}</v></c><c><v>{price}</v></c></row>"
        for isin, units, price in (position(rng) for _ in range((size - 2000) // 103))
    )
    main = f'xmlns="{OOXML}/spreadsheetml/2006/main"'
    parts = {
        "[Content_Types].xml": f'<Types xmlns="{OOXML}/package/2006/content-types">'
        '<Default Extension="rels" '
        'ContentType="application/vnd.openxmlformats-package.relationships+xml"/>'
        f'<Override PartName="/xl/workbook.xml" ContentType="{SHEET}.sheet.main+xml"/>'
        f'<Override PartName="/xl/worksheets/sheet1.xml" ContentType="{SHEET}.worksheet+xml"/>'
        "</Types>",
        "_rels/.rels": link("officeDocument", "xl/workbook.xml"),
        "xl/workbook.xml": f'<workbook {main} xmlns:r="{OOXML}/officeDocument/2006/relationships">'
        '<sheets><sheet name="Positions" sheetId="1" r:id="rId1"/></sheets></workbook>',
        "xl/_rels/workbook.xml.rels": link("worksheet", "worksheets/sheet1.xml"),
        "xl/worksheets/sheet1.xml": f"<worksheet {main}><sheetData>{rows}</sheetData></worksheet>",
    }
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w") as archive:
        for name, xml in parts.items():
            archive.writestr(zipfile.ZipInfo(name), '<?xml version="1.0" encoding="UTF-8"?>' + xml)
    return out.getvalue()


def logo(name: str) -> bytes:
    def chunk(data: bytes) -> bytes:
        return struct.pack(">I", len(data) - 4) + data + struct.pack(">I", zlib.crc32(data))

    rng = random.Random(name)
    pixels = b"".join(b"\0" + rng.randbytes(160) for _ in range(48))
    header = struct.pack(">IIBBBBB", 160, 48, 8, 0, 0, 0, 0)
    chunks = (b"IHDR" + header, b"IDAT" + zlib.compress(pixels), b"IEND")
    return b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, chunks))


FORMATS: dict[str, tuple[str, Callable[[random.Random, str, int], bytes]]] = {
    "pdf": ("application/pdf", _pdf),
    "xlsx": (f"{SHEET}.sheet", _xlsx),
    "csv": ("text/csv; charset=utf-8", _csv),
}
