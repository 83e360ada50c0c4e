from core.models import Workspace
from files.programs import DEFAULT_BLOCKED_EXTENSIONS


def blocked_extensions() -> frozenset[str]:
    """The types that the workspace does not save, as an admin may have typed them."""
    typed = Workspace.current().blocked_extensions.lower().replace(",", " ").replace(";", " ")
    return frozenset(word.lstrip("*.") for word in typed.split())


def block_programs(instance: Workspace, **signal: object) -> None:
    """A new workspace starts with programs and scripts on its list."""
    if instance._state.adding and not instance.blocked_extensions:
        instance.blocked_extensions = " ".join(DEFAULT_BLOCKED_EXTENSIONS)
