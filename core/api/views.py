from collections.abc import Mapping
from typing import Any, ClassVar

from django.http import HttpRequest
from rest_framework.authentication import BaseAuthentication
from rest_framework.exceptions import AuthenticationFailed
from rest_framework.generics import GenericAPIView
from rest_framework.request import Request

from core import tokens
from core.models import Scope, User
from core.web.access import public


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


class ApiView(GenericAPIView):
    """The base of every endpoint."""

    authentication_classes = [BearerAuthentication]
    # The scope that each HTTP method needs. A method that is not here is closed.
    scopes: ClassVar[Mapping[str, Scope]] = {"GET": Scope.READ}

    @classmethod
    def as_view(cls, **options: Any) -> Any:
        return public(super().as_view(**options))

    @property
    def user(self) -> User:
        assert isinstance(self.request.user, User)
        return self.request.user

    def check_permissions(self, request: Request) -> None:
        if request.method not in self.scopes:
            self.http_method_not_allowed(request)
        tokens.require(self.user, self.scopes[request.method])
