import pytest
from playwright.sync_api import expect

from tests.support.mail import make_email

LOAD = """
name: Daily NAV
steps:
- {action: save_emails, with: {mailbox: ops, subject_contains: NAV}}
- {action: read_table}
- {action: log, with: {message: "{{Fund}}"}}
"""


@pytest.mark.slow
def test_items_are_ticked_and_retried_and_a_message_is_sent_by_hand(spark, page, imap_account):
    for subject in ("NAV Monday", "NAV Tuesday", "NAV Wednesday"):
        imap_account.deliver(make_email(subject, attachments={"nav.csv": b"Name,NAV\nA,1\n"}))
    imap_account.deliver(make_email("Forwarded", attachments={"nav.csv": b"Name,NAV\nB,2\n"}))
    spark.connect(imap_account)
    spark.apply(LOAD)
    spark("workflow", "activate", "Daily NAV", "--start", "beginning")
    spark("workflow", "run", "Daily NAV", ok=(1,))
    spark.apply(LOAD.replace("Fund", "Name"))
    with spark.serve() as server:
        page.goto(spark("login").stdout.strip())
        page.get_by_role("link", name="Needs attention 3").click()
        page.get_by_label("Tick all on this page").check()
        page.get_by_label("Tick: NAV Monday").uncheck()
        page.get_by_role("button", name="Retry ticked").click()
        expect(page.get_by_text("Retrying 2 items")).to_be_visible()

        page.goto(f"{server.url}/runs/1/")
        page.locator("#run-retry-items").click()
        expect(page.locator("#run-facts")).to_contain_text("Succeeded")
        page.get_by_role("link", name="Run 1", exact=True).click()
        expect(page.locator("#run-facts")).to_contain_text("Redone")

        page.goto(f"{server.url}/explorer/")
        page.get_by_role("link", name="Forwarded").click()
        page.get_by_label("Send to a workflow").select_option(label="Daily NAV")
        page.get_by_role("button", name="Save and send").click()
        expect(page.locator("#run-facts")).to_contain_text("Succeeded")
        assert spark.json("unprocessed") == []
