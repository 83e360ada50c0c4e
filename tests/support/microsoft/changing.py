"""Graph's calls that mark and move a message."""

import json

from tests.support.microsoft.wire import Refusal, Response


def is_a_change(request, rest):
    """`rest` is the path below the mailbox."""
    if request.method == "PATCH":
        return rest[:1] == ["messages"] and set(json.loads(request.body)) == {"isRead"}
    return request.method == "POST" and rest[:1] + rest[2:] == ["messages", "move"]


def change(request, grant, box, rest):
    if not grant.allows("Mail.ReadWrite", "Mail.ReadWrite.Shared"):
        raise Refusal(403, "ErrorAccessDenied")
    if not (message := box.messages.get(rest[1])):
        raise Refusal(404, "ErrorItemNotFound")
    body = json.loads(request.body)
    if request.method == "PATCH":
        box.change(message, read=body["isRead"])
        return Response(200, {"id": message.id})
    folders = box.known | {folder.id: folder for folder in box.folders}
    if not (folder := folders.get(body["destinationId"])):
        raise Refusal(400, "ErrorInvalidIdMalformed")
    box.move(message, _path(folder))
    return Response(201, {"id": message.id})


def _path(folder):
    return f"{_path(folder.parent)}/{folder.name}" if folder.parent.parent else folder.name
