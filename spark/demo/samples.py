"""A morning's mail for a made-up fund."""

import io
import zipfile
from datetime import date, datetime
from email.message import EmailMessage

from django.utils import timezone

from core.text import fingerprint
from spark.demo.expectations import SENT, file_stem, subject_of
from tables.writer import WRITERS

ADMINISTRATOR = "Fabrikam Fund Services <nav@fabrikam.example>"
XLSX = "vnd.openxmlformats-officedocument.spreadsheetml.sheet"


def sample_emails(to: str) -> list[EmailMessage]:
    today = timezone.now().date()
    return _addressed([_nav(today), _confirmation(today), _statement(today), _notice(today)], to)


def nav_correction(to: str) -> list[EmailMessage]:
    day = timezone.now().date()
    text = "Credit Opportunities was mispriced. Please use the attached pack.\n"
    email = _email(ADMINISTRATOR, f"Corrected NAV pack {day}", text)
    return _addressed([_with_nav_pack(email, day, credit="98.7750")], to)


def expected_emails(to: str, local: datetime) -> list[EmailMessage]:
    day, emails = local.date(), []
    for name, sender, _ in SENT:
        email = _email(sender, f"{subject_of(name, local)} {day}", "Today's file is attached.\n")
        table = f"Report,Date,Account,Amount\n{name},{day},00417,1250000.00\n"
        email.add_attachment(table, "csv", filename=f"{file_stem(name)}-{day}.csv")
        emails.append(email)
    return _addressed(emails, to)


def _addressed(emails: list[EmailMessage], to: str) -> list[EmailMessage]:
    for email in emails:
        email["To"] = to
        email["Message-ID"] = f"<{fingerprint(email['Subject'])[:20]}@demo.example>"
    return emails


def _email(sender: str, subject: str, text: str, subtype: str = "plain") -> EmailMessage:
    email = EmailMessage()
    email["From"], email["Subject"] = sender, subject
    email.set_content(text, subtype)
    return email


def _nav(day: date) -> EmailMessage:
    email = _email(
        ADMINISTRATOR,
        f"Daily NAV pack {day}",
        "Good morning,\n\nToday's NAV per share is attached.\n\nFabrikam Fund Services\n",
    )
    return _with_nav_pack(email, day, credit="98.7705")


def _with_nav_pack(email: EmailMessage, day: date, credit: str) -> EmailMessage:
    table = (
        "Fund,Date,NAV per share,Currency\n"
        f"Global Macro,{day},104.2817,USD\n"
        f"Credit Opportunities,{day},{credit},EUR\n"
        f"Asia Equity,{day},131.0942,USD\n"
    )
    pack = io.BytesIO()
    with zipfile.ZipFile(pack, "w") as archive:
        archive.writestr(f"nav-{day}.csv", table)
    email.add_attachment(pack.getvalue(), "application", "zip", filename=f"nav-{day}.zip")
    return email


def _confirmation(day: date) -> EmailMessage:
    email = _email(
        "Northwind Prime <confirms@northwind.example>",
        f"Trade confirmations {day}",
        "Two trades were executed for your account. Please affirm by 16:00 UTC.\n",
    )
    table = "Trade,Side,ISIN,Quantity,Price\nT-1,BUY,XS0000000017,2500,99.125\n"
    table += "T-2,SELL,XS0000000025,1200,101.500\n"
    email.add_attachment(table, "csv", filename=f"trades-{day}.csv")
    return email


def _statement(day: date) -> EmailMessage:
    email = _email(
        "Contoso Custody <statements@custody.contoso.example>",
        f"Custody statement {day}",
        "Your statement of holdings is attached.\n",
    )
    holdings = [
        {"Account": "00417", "ISIN": "XS0000000017", "Quantity": 12500},
        {"Account": "00552", "ISIN": "XS0000000025", "Quantity": 4300},
    ]
    book = b"".join(WRITERS["xlsx"](list(holdings[0]), holdings))
    email.add_attachment(book, "application", XLSX, filename=f"holdings-{day}.xlsx")
    return email


def _notice(day: date) -> EmailMessage:
    return _email(
        "Zoë Müller <zoe.mueller@woodgrove.example>",
        f"Dealing cut-off on {day} is 11:00 CET",
        "<p>Dear team,</p><p>Today's dealing cut-off is <b>11:00 CET</b>.</p><p>Zoë</p>",
        "html",
    )
