from tests.support.api_client import api_client


def test_connections_are_listed_without_their_secrets(inbox):
    answer = api_client("read").get("connections/")

    (connection,) = answer.json()["results"]
    assert (connection["name"], connection["settings"]["user"]) == ("ops", inbox.account.user)
    assert inbox.account.password not in answer.text
    assert inbox.connection.sealed_secret not in answer.text
