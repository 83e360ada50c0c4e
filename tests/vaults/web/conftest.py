import pytest

from core.models import User


@pytest.fixture
def editor(client, db):
    user = User.objects.create_user("ann", role="editor")
    client.force_login(user)
    return user
