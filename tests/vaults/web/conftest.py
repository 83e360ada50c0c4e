import pytest

from core.models import User
from tests.support.google.fixtures import google_fixture  # noqa: F401
from tests.support.microsoft.fixtures import microsoft, stand_in  # noqa: F401


@pytest.fixture
def editor(client, db):
    user = User.objects.create_user("ann", role="editor")
    client.force_login(user)
    return user
