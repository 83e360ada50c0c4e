import pytest

from ingestion.mailbox import address

pytest.register_assert_rewrite("tests.ingestion.mailbox.inbound.contract")


@pytest.fixture
def mailbox_on(db):
    address.turn_on()


@pytest.fixture
def sender(request, mailbox_on):
    return request.cls.sender_class().set_up()
