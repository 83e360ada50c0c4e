"""How quickly the viewer opens a long document, beside a short one. No try is cached."""

import io
import os
import sys
import time
from datetime import date
from statistics import median

import xlsxwriter

from benchmarks.measuring import cpu_of_tree
from benchmarks.own_home import spark_in_this_process
from benchmarks.reporting import Target, describe_machine, print_table, print_targets
from tests.formats.pdf.writer import Writer

WARM_UPS = 2  # The fork server learns what a reader imports, and then loads it.
TRIES = 3
MOST_RATIO = 1.5
HEADER = ["ISIN", "Name", "Quantity", "Price", "Value", "Date"]


def _row(number: int) -> list:
    price = 90 + number % 2000 / 100
    return [
        f"XS{number:010}",
        f"Bond {number % 5000}",
        number,
        price,
        number * price,
        date(2026, 3, 2),
    ]


def _pdf(pages: int) -> bytes:
    writer = Writer()
    for page in range(pages):
        rows = ([str(cell)[:12] for cell in _row(30 * page + n)[:5]] for n in range(30))
        (writer.new_page() if page else writer).rows(60, [HEADER[:5], *rows])
    return writer.pdf()


def _csv(rows: int) -> bytes:
    return "\n".join(",".join(map(str, row)) for row in [HEADER, *map(_row, range(rows))]).encode()


def _xlsx(rows: int) -> bytes:
    with xlsxwriter.Workbook(file := io.BytesIO(), {"default_date_format": "yyyy-mm-dd"}) as book:
        sheet = book.add_worksheet()
        for at, row in enumerate([HEADER, *map(_row, range(rows))]):
            sheet.write_row(at, 0, row)
    return file.getvalue()


def measure() -> bool:
    # Their models need Django to be set up.
    from benchmarks.pages.timing import signed_in
    from core.accounts.actor import Actor
    from files import documents
    from files.uploads import upload
    from vaults.models import Vault

    client = signed_in()

    def opening(pk: int, start: int) -> tuple[float, float]:
        """Milliseconds by the clock, and of processor time with that of the reader's process."""
        tries = []
        for _ in range(WARM_UPS + TRIES):
            documents.recent.clear()
            used, began = cpu_of_tree(os.getpid()), time.perf_counter()
            reply = client.get(f"/files/{pk}/preview/", {"view": f"{start}:0:-"})
            tries.append((time.perf_counter() - began, cpu_of_tree(os.getpid()) - used))
            assert "viewer-body" in reply.text, reply.text
        clock, processor = (1000 * median(each) for each in zip(*tries[WARM_UPS:], strict=True))
        return clock, processor

    rows, targets = [], []
    for kind, make, short, long in (
        ("pdf", _pdf, 1, 500),
        ("xlsx", _xlsx, 100, 200_000),
        ("csv", _csv, 100, 200_000),
    ):
        small, large = (
            upload(f"a.{kind}", make(size), Vault.default(), Actor.system()).pk
            for size in (short, long)
        )
        times = [opening(small, 1), opening(large, 1), opening(large, long)]
        cells = (f"{clock:.0f} ({processor:.0f})" for clock, processor in times)
        rows.append([f"{kind.upper()}, {short} and {long:,}", *cells])
        ratio = times[1][1] / times[0][1]
        wording = f"A long {kind.upper()} opens in under {MOST_RATIO} times a short one's work"
        targets.append(Target(wording, f"{ratio:.2f}", ratio < MOST_RATIO))
    print(f"{describe_machine()}. Load average: {os.getloadavg()[0]:.1f}.")
    print_table(["Pages or rows", "Short, ms (CPU)", "Long", "Long, at its end"], rows)
    return print_targets(targets)


if __name__ == "__main__":
    with spark_in_this_process():
        sys.exit(0 if measure() else 1)
