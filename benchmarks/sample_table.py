"""A table of positions as an administrator sends it: shuffled, day-first, with thousands marks."""

from collections.abc import Iterator
from datetime import date, timedelta
from decimal import Decimal
from pathlib import Path
from random import Random

HEADER = ["Position", "Fund", "Date", "Account", "Units", "Price"]
DAYS = [date(2026, 1, 1) + timedelta(days=day) for day in range(200)]
PRIME = 2_147_483_647  # Multiplying by it shuffles the keys, with no list of them in memory.
# The settings that load it in each mode.
MODES = {
    "append": "mode: append",
    "upsert": "mode: upsert, key: [Position]",
    "replace": "mode: replace, scope: [Fund, Date]",
}

Position = tuple[str, str, date, str, int, Decimal]


def positions(rows: int, seed: int = 1) -> Iterator[Position]:
    random = Random(seed).random
    for place in range(rows):
        key, fund = f"P{place * PRIME % rows:08}", f"Fund {int(random() * 50)}"
        day, account = DAYS[int(random() * 200)], f"{int(random() * 99_991):06}"
        yield key, fund, day, account, int(random() * 9973), Decimal(int(random() * 1e6)).scaleb(-2)


def write_csv(path: Path, rows: int, seed: int = 1) -> None:
    days = {day: f"{day:%d/%m/%Y}" for day in DAYS}
    with path.open("w") as out:
        out.write(",".join(HEADER) + "\n")
        for key, fund, day, account, units, price in positions(rows, seed):
            out.write(f'{key},{fund},{days[day]},{account},{units},"{price:,}"\n')


def write_xlsx(path: Path, rows: int) -> None:
    import xlsxwriter

    with xlsxwriter.Workbook(path, {"default_date_format": "dd/mm/yyyy"}) as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, HEADER)
        for line, cells in enumerate(positions(rows), 1):
            sheet.write_row(line, 0, cells)
