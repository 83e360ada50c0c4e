from django.conf import settings
from django.contrib import messages
from django.contrib.auth import update_session_auth_hash
from django.contrib.auth.forms import PasswordChangeForm, SetPasswordForm
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.debug import sensitive_post_parameters

from core import users
from core.web.access import for_viewers
from core.web.sign_in import BY_LINK, BY_PROVIDER, RESET_SECONDS, signed_in_by
from core.web.site import posted, user_of


@for_viewers
@sensitive_post_parameters()
def account(request: HttpRequest) -> HttpResponse:
    user, form = user_of(request), _password_form(request)
    if form and form.is_valid():
        users.set_password(user, form.cleaned_data["new_password1"])
        update_session_auth_hash(request, user)
        request.session.pop("signed_in", None)
        messages.success(request, "Your password is set, and your other sessions have ended.")
        return redirect("settings-account")
    return render(request, "core/account.html", {"form": form, "provider": settings.OIDC_NAME})


def _password_form(request: HttpRequest) -> SetPasswordForm | None:
    user = user_of(request)
    if not user.has_password and signed_in_by(request, BY_PROVIDER):
        return None  # A password of their own would outlast their account with the provider.
    asks_for_old = user.has_password and not signed_in_by(request, BY_LINK, RESET_SECONDS)
    form = (PasswordChangeForm if asks_for_old else SetPasswordForm)(user, posted(request))
    first, second = form.fields["new_password1"], form.fields["new_password2"]
    first.help_text = "At least 8 characters, not all digits, and not a common password."
    second.label, second.help_text = "New password again", ""
    return form
