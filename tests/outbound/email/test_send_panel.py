import pytest

from tests.outbound.email.sending import workflow_text
from tests.support.editor import EditorPage, sign_in
from tests.support.workflows import apply


def panel(client, csv=None, **settings):
    workflow = apply(workflow_text(csv, **settings))
    return EditorPage(sign_in(client), workflow).do(f"select:{2 if csv else 1}")


@pytest.mark.parametrize(
    ("subject", "said"),
    [
        ("{{$rows}} {{fund}}", "One email for the whole input"),
        ("{{$row}}", "One email per row, because"),
        ("{{Name}}", "One email per row if Name is a column"),
    ],
)
def test_the_panel_says_how_many_go(client, smtp_server, subject, said):
    section = panel(client, subject=subject, variables=[{"name": "fund"}]).text("section")
    assert said in section and "{{$table}}" in section


def test_the_dry_run_card_shows_messages_that_can_run_and_fetch_nothing(client, smtp_server):
    body = '<b id="x" onclick="a()">{{A}}</b><script>a()</script><img src="/x"><a href="/y">y</a>'
    page = panel(client, "A,B\n<u>one,1\ntwo,2\n", subject="{{A}}", format="html", body=body)

    page.do("dry_run").answered()

    assert "It would send 2 emails. <u>one From" in page.text("answer")
    shown = page.form.find_class("letter-body")[0]
    assert [(each.tag, each.text) for each in shown] == [("b", "<u>one"), ("a", "y")]
    assert not shown.xpath(".//*[@id or @onclick or @href]")


def test_a_new_step_follows_the_workspaces_time_zone(client, smtp_server):
    page = panel(client).do("add:send_email")

    assert (page.value("with.format"), page.value("with.time_zone")) == ("html", "")
