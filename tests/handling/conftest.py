from datetime import timedelta

import pytest
import time_machine

from tests.support.microsoft.fixtures import microsoft, stand_in  # noqa: F401
from tests.support.saving import MONDAY


@pytest.fixture(autouse=True)
def clock(inbox):
    """Noon on the day on which `inbox` dates its mail."""
    with time_machine.travel(MONDAY + timedelta(hours=6)) as traveller:
        yield traveller


@pytest.fixture
def out(smtp_server):
    return smtp_server
