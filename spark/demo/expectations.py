"""Three expected deliveries: one on time, one late and one that never comes."""

from datetime import datetime
from zoneinfo import ZoneInfo

from django.utils import timezone

from monitoring.expectations.checking import check
from monitoring.expectations.editing import save_expectation
from monitoring.expectations.settings import ExpectationSettings
from monitoring.models import Expectation

# At any moment, one of these is between the morning's deadlines and the evening's.
OFFICES = ["Europe/London", "America/New_York", "Asia/Tokyo"]
OFFICE_HOURS = range(8, 19)
# What is expected, from whom, and by which hour.
SENT = [
    ("Cash balances", "cash@custody.contoso.example", 20),
    ("Margin report", "margin@northwind.example", 7),
]
NEVER_SENT = ("FX rates", "rates@woodgrove.example", 6)


def office_time() -> datetime:
    times = (timezone.now().astimezone(ZoneInfo(zone)) for zone in OFFICES)
    return next(local for local in times if local.hour in OFFICE_HOURS)


def subject_of(name: str, local: datetime) -> str:
    """It names the office, so that what an earlier start sent to another does not count."""
    city = str(local.tzinfo).partition("/")[2].replace("_", " ")
    return f"{name} for {city}"


def file_stem(name: str) -> str:
    return name.lower().replace(" ", "-")


def expect_deliveries(local: datetime) -> None:
    weekend_day = {5: "saturday", 6: "sunday"}.get(local.weekday())
    for name, sender, hour in [*SENT, NEVER_SENT]:
        given = {
            "name": name,
            "mailbox": "workspace",
            "from": sender,
            "subject_contains": subject_of(name, local),
            "files": f"{file_stem(name)}-*.csv",
            "due_time": f"{hour}:00",
            "time_zone": str(local.tzinfo),
            "hours_early": hour,
            "repeat": "weekly" if weekend_day else "business_days",
            "weekday": weekend_day,
        }
        settings = ExpectationSettings.model_validate(given)
        # What an earlier start made may have been due on other days, in another time zone.
        Expectation.objects.filter(name=name).delete()
        check(save_expectation(settings, None))
