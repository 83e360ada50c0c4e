from core.models import User
from vaults.connections import RESERVED_NAME
from workflows.definition import Definition, StepDefinition
from workflows.editing import save_workflow
from workflows.models import Workflow

NAME = "Save emails sent to the Mailbox"


def create_workflow(author: User | None, mailbox: str = RESERVED_NAME, every: str = "") -> Workflow:
    """A draft that saves a mailbox's mail. If there is one of that name, it is left as it is."""
    name = NAME if mailbox == RESERVED_NAME else f"Save emails from {mailbox}"
    step = StepDefinition(action="save_emails", settings={"mailbox": mailbox})
    trigger = {"type": "schedule"} | ({"every": every} if every else {})
    definition = Definition(name=name, trigger=trigger, steps=[step])
    existing = Workflow.objects.filter(name=definition.name).first()
    return existing or save_workflow(definition, author)
