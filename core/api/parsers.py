import json
from typing import Any

from rest_framework.parsers import JSONParser

from core.errors import InvalidInput


class StorableJSONParser(JSONParser):
    """Refuses what is valid JSON but fits in no database."""

    def parse(self, stream: Any, media_type: Any = None, parser_context: Any = None) -> Any:
        try:
            data = super().parse(stream, media_type, parser_context)
            written = json.dumps(data, ensure_ascii=False, allow_nan=False).encode()
        except RecursionError:
            raise InvalidInput("The body is nested too deeply. Flatten it.") from None
        except ValueError:
            raise InvalidInput("Remove the lone surrogate or endless number in the body.") from None
        if rb"\u0000" in written.replace(rb"\\", b""):
            raise InvalidInput("The body holds a NUL character. Remove it.")
        return data
