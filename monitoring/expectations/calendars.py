from contextlib import suppress

import holidays


def calendar_named(code: str) -> holidays.HolidayBase:
    """A country (GB), a part of one (GB-SCT) or an exchange (XNYS). Empty has only weekends."""
    if not code:
        return holidays.HolidayBase()
    place, _, part = code.partition("-")
    # The library finds countries and exchanges by one look-up, among its other names.
    with suppress(NotImplementedError, TypeError):
        found = holidays.country_holidays(place, subdiv=part or None)
        if isinstance(found, holidays.HolidayBase):
            return found
    raise ValueError(f"{code!r} is no holiday calendar. Use a code like US, GB-ENG or XNYS")
