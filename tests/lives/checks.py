"""Compares SPARK's tables and Needs attention, and the SMTP server's mail, with the model."""

from collections import Counter

from tests.lives.model import BAD, GOOD, competes, tables_for


def nothing_twice_or_unasked(life):
    """It holds at every moment."""
    owners = {
        value: email for email in life.post.emails for file in email.files for _, value in file.rows
    }
    for (id, value), times in life.post.values_sent().items():
        assert value in owners, f"{id} sent {value}, which is in no good file."
        assert times == 1, f"{id} sent {value} of {owners[value].subject} {times} times."
        assert owners[value] in life.may[id], f"{id} sent for {owners[value].subject}, unasked."


def all_is_accounted_for(life, mended=False):
    """It holds when no work is left. Once all is `mended` and retried, only bad files wait."""
    items = life.site.items()
    for workflow in life.loaders:
        _check(life, workflow, items[workflow.id], mended)


def _check(life, workflow, items, mended):
    id, site = workflow.id, life.site
    files = {file.name: (email, file) for email in life.post.emails for file in email.files}
    tables = list(site.tables(workflow))
    loaded = Counter(name for names, _ in tables for name in names)
    waiting = set().union(*items.values())
    for name in [*loaded, *waiting]:
        email, file = files[name]
        assert email in life.may[id], f"{id} took {name}, which it should have left."
        assert loaded[name] <= (file.fate == GOOD), f"{id} has {loaded[name]} loads of {name}."
        if name in loaded or not life.has_restored:
            workflow.had_at.setdefault(email, email.arrivals[-1][1])
        if not life.may_be_split(workflow):
            workflow.must.add(email)  # What it has begun, it must finish.
    for names, rows in tables:
        right = tables_for(workflow, [files[name] for name in names])
        assert rows in right, f"{id}'s table has {rows}, and should have {right[0]}."
    sent = life.post.values_sent()
    for name, (email, file) in files.items():
        if email not in workflow.must or name in workflow.dismissed:
            continue
        if name in waiting:
            reasons = [item.reason for item, names in items.items() if name in names]
            assert not mended or file.fate != GOOD, f"{id} is stuck on {name}: {reasons}"
            continue
        assert file.fate != BAD, f"{id} passed over {name} in silence."
        assert file.fate != GOOD or name in loaded, f"{id} lost {name}."
        for fund, value in file.rows:
            if not _may_be_superseded(life, workflow, email, fund):
                assert sent[id, value], f"{id} never sent {value} of {name}."


def _may_be_superseded(life, workflow, email, fund):
    """Save Rows passes on only the rows that are in force, so these need not have been sent."""
    return any(
        other is not email
        and competes(workflow.settings.mode, fund, other)
        and workflow.had_at.get(other, other.arrivals[-1][1]) > email.first_arrival
        for other in life.may[workflow.id]
    )
