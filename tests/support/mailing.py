"""A workflow that sends one email for each row of a file, in an installation."""

from tests.support.installation import Installation
from tests.support.smtp_server import FROM_ADDRESS

WORKFLOW = """
name: Statements
steps:
  - {action: read_table, with: {path: clients.csv}}
  - action: send_email
    with:
      connection: relay
      to: "{{Address}}"
      subject: "Statement for {{Name}}"
      body: "Dear {{Name}}, your balance is {{Balance}}."
"""


def addresses(count: int) -> list[str]:
    return [f"client{number}@fund.example" for number in range(count)]


def clients_csv(count: int) -> str:
    rows = (f"{each},Client {n},{n}.50\n" for n, each in enumerate(addresses(count)))
    return "Address,Name,Balance\n" + "".join(rows)


def set_up_mailing(spark: Installation, port: int, count: int) -> None:
    server = ("--host", "127.0.0.1", "--port", port, "--security", "none")
    spark("connect", "smtp", "relay", *server, "--from-address", FROM_ADDRESS)
    (spark.home / "exchange").mkdir(exist_ok=True)
    (spark.home / "exchange" / "clients.csv").write_text(clients_csv(count))
    spark.apply(WORKFLOW)
