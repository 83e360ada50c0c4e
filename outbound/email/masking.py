import re

from workflows.tags import TAG

_MASK = re.compile("\ue000([0-9]+)\ue001")


class Masked:
    """A template with its tags hidden, so that it can be split or converted without harming one."""

    def __init__(self, template: str) -> None:
        self._tags: list[str] = []
        self.text = TAG.sub(self._hide, template.replace("\ue000", ""))

    def restored(self, text: str) -> str:
        return _MASK.sub(lambda mask: self._tags[int(mask[1])], text)

    def _hide(self, tag: re.Match[str]) -> str:
        self._tags.append(tag[0])
        return f"\ue000{len(self._tags) - 1}\ue001"
