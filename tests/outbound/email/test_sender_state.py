from monitoring.health.alarms import all_alarms
from tests.support.workflows import run

SENDS = """
    name: Tell
    steps:
    - action: send_email
      with: {connection: out, to: ann@fund.example, subject: NAV, body: Done}
"""


def test_a_sender_whose_password_is_refused_needs_signing_in_until_it_sends(db, start_smtp):
    server = start_smtp("starttls", account=("ops@fund.example", "secret"))
    connection = server.connect()

    def state_after_sending_with(password):
        connection.secret = {"password": password}
        connection.save(update_fields=["sealed_secret"])
        run(SENDS)
        connection.refresh_from_db()
        return connection.state

    assert state_after_sending_with("expired") == "needs_sign_in"
    assert "out needs signing in" in [alarm.title for alarm in all_alarms()]
    assert state_after_sending_with("secret") == "working"
