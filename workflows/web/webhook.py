from django.core.exceptions import RequestDataTooBig
from django.http import HttpRequest, JsonResponse
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_POST

from core.errors import InvalidInput
from core.web.access import public
from workflows.notify import NOTIFICATION_HEADER
from workflows.triggers import webhook


@public
@csrf_exempt
@require_POST
def receive_webhook(request: HttpRequest, token: str) -> JsonResponse:
    workflow = webhook.workflow_at(token)
    if workflow is None:
        return JsonResponse({"error": "No workflow listens at this address."}, status=404)
    if NOTIFICATION_HEADER in request.headers:
        refusal = "A notification cannot start a workflow. Use a Run Workflow step."
        return JsonResponse({"error": refusal}, status=400)
    try:
        run = webhook.call(workflow, request.body, request.headers.get("Idempotency-Key", ""))
    except RequestDataTooBig:
        return JsonResponse({"error": "The body can be 2.5 MB at most."}, status=413)
    except InvalidInput as error:
        return JsonResponse({"error": str(error)}, status=400)
    return JsonResponse({"run": run.pk if run else None}, status=202)
