"""Workflows as YAML."""

from typing import Any

import yaml
from pydantic import ValidationError

from core.errors import InvalidInput, invalid
from workflows.definition import Definition

MAX_BYTES = 1_000_000


class _Loader(yaml.SafeLoader):
    """Leaves every value as the text that was typed, for its setting to interpret.

    YAML's own guesses would make `subject_contains: 0123` the number 83, and `NO` false.
    """

    yaml_implicit_resolvers = {
        first: [(tag, pattern) for tag, pattern in resolvers if tag.endswith(":null")]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def compose_node(self, parent: Any, index: Any) -> Any:
        # A few nested aliases expand to gigabytes.
        if self.check_event(yaml.AliasEvent):
            problem = "aliases are not allowed; put a value that starts with * in quotes"
            raise yaml.MarkedYAMLError(problem=problem, problem_mark=self.get_mark())
        return super().compose_node(parent, index)

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if not isinstance(key, yaml.ScalarNode):
                problem = "put a value that starts with {{ in quotes"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
            if key.value in seen:
                problem = f"{key.value!r} is given twice; put --- between workflows"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
            seen.add(key.value)
        return super().construct_mapping(node, deep)


def read_workflows(content: bytes) -> list[Definition]:
    documents = [document for document in _documents(content) if document is not None]
    if not documents:
        raise InvalidInput("The file holds no workflow.")
    definitions = [_definition(document, number) for number, document in enumerate(documents, 1)]
    names = [definition.name for definition in definitions]
    if twice := next((name for name in names if names.count(name) > 1), None):
        raise InvalidInput(f"The file holds two workflows named {twice!r}. Rename one.")
    return definitions


def _documents(content: bytes) -> list[Any]:
    if len(content) > MAX_BYTES:
        raise InvalidInput("A workflow file can be 1 MB at most.")
    try:
        return list(yaml.load_all(content, _Loader))
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise InvalidInput(f"Line {line} is not valid YAML: {error.problem}.") from None
    except yaml.reader.ReaderError as error:
        raise InvalidInput(
            f"The file is not UTF-8 text (at position {error.position}). Save it as UTF-8."
        ) from None
    except (ValueError, KeyError):
        raise InvalidInput("A value does not fit its YAML tag. Leave out the !! tag.") from None
    except RecursionError:
        raise InvalidInput("The file is nested too deeply to be a workflow.") from None


def _definition(document: Any, number: int) -> Definition:
    if not isinstance(document, dict):
        raise InvalidInput(f"Workflow {number} must have `name`, `trigger` and `steps`.")
    try:
        return Definition.model_validate(document)
    except ValidationError as error:
        raise invalid(error, f"Workflow {document.get('name') or number}") from None


def write_workflow(definition: Definition) -> str:
    return yaml.safe_dump(definition.as_data(), sort_keys=False, allow_unicode=True)
