from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.views.decorators.http import require_POST

from core.errors import SparkError
from core.models import User
from core.web.access import for_admins
from core.web.site import user_of
from vaults.departures import delete_user


@for_admins
@require_POST
def delete(request: HttpRequest, pk: int) -> HttpResponse:
    person = get_object_or_404(User, pk=pk, deleted=False)
    if person == user_of(request):
        raise SparkError("You cannot delete yourself. Ask another admin.")
    messages.success(request, delete_user(person))
    return redirect("user-list")
