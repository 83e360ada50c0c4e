from core.models import User
from vaults.connections import RESERVED_NAME
from workflows.definition import Definition, StepDefinition
from workflows.editing import save_workflow
from workflows.models import Workflow

NAME = "Save emails sent to the Mailbox"


def create_workflow(author: User | None) -> Workflow:
    """A draft that saves the Mailbox's mail. If there is one of that name, it is left as it is."""
    step = StepDefinition(action="save_emails", settings={"mailbox": RESERVED_NAME})
    definition = Definition(name=NAME, trigger={"type": "schedule"}, steps=[step])
    return Workflow.objects.filter(name=NAME).first() or save_workflow(definition, author)
