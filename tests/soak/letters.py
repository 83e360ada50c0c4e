"""The seeded emails, and what each must become."""

import io
import random
import zipfile
from dataclasses import dataclass, field

from tests.support.mail import make_email

BODY = "The figures are final."


@dataclass
class Letter:
    subject: str
    by_smtp: bool
    raw: bytes = b""
    # By name, which no two files share. An archive's contents are here too.
    files: dict[str, bytes] = field(default_factory=dict)

    @property
    def tables(self) -> dict[str, list[str]]:
        """The funds that each of its CSV files lists."""
        return {
            name: [line.partition(",")[0] for line in data.decode().splitlines()[1:]]
            for name, data in self.files.items()
            if name.endswith(".csv")
        }


def write_letters(count: int, seed: int) -> list[Letter]:
    chance = random.Random(seed)
    common = [_table(chance) for _ in range(3)]
    return [_letter(number, chance, common) for number in range(count)]


def _letter(number: int, chance: random.Random, common: list[bytes]) -> Letter:
    attached, zipped = {}, {}
    match number // 2 % 10:  # In turn, so that each kind comes both ways in the shortest soak.
        case 0:
            zipped = {f"{number}-a.csv": _table(chance), f"{number}-b.csv": chance.choice(common)}
            attached[f"{number}.zip"] = _zip(zipped)
        case 3:
            attached[f"{number}.csv"] = _table(chance)
        case 6:
            attached[f"{number}.csv"] = chance.choice(common)
        case 1 | 4 | 7 | 8:
            attached[f"{number}.dat"] = b"\0data" + chance.randbytes(chance.randrange(20_000))
    subject, message_id = f"Letter {number}", f"<{number}@fabrikam.example>"
    raw = make_email(subject, body=BODY, attachments=attached, message_id=message_id)
    return Letter(subject, bool(number % 2), raw, attached | zipped)


def _table(chance: random.Random) -> bytes:
    rows = [
        f"Fund {chance.getrandbits(40):x},{chance.randrange(10_000)}\r\n"
        for _ in range(chance.randint(2, 6))
    ]
    return "".join(["Fund,Units\r\n", *rows]).encode()


def _zip(files: dict[str, bytes]) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, data in files.items():
            archive.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()
