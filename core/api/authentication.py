from django.http import HttpRequest
from rest_framework.authentication import BaseAuthentication
from rest_framework.exceptions import AuthenticationFailed
from rest_framework.request import Request

from core import tokens
from core.models import User


class BearerAuthentication(BaseAuthentication):
    def authenticate(self, request: Request) -> tuple[User, None]:
        scheme, _, secret = request.headers.get("Authorization", "").partition(" ")
        if scheme.lower() == "bearer" and (user := tokens.user_of_token(secret.strip())):
            return user, None
        raise AuthenticationFailed(
            "Send a token that is neither expired nor revoked, as `Authorization: Bearer TOKEN`."
        )

    def authenticate_header(self, request: HttpRequest) -> str:
        return "Bearer"
