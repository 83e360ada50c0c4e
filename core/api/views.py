"""The base of every endpoint."""

from collections.abc import Callable, Collection, Mapping
from contextlib import ExitStack
from functools import wraps
from typing import Any, ClassVar

from django.http import HttpRequest
from django.utils import timezone
from drf_spectacular.utils import extend_schema
from rest_framework.authentication import BaseAuthentication
from rest_framework.exceptions import AuthenticationFailed
from rest_framework.generics import GenericAPIView
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.serializers import Serializer

from common.errors import InvalidInput, Withheld, listed
from core.accounts import tokens
from core.accounts.actor import Actor
from core.accounts.tokens import count_request
from core.api import idempotency
from core.api.openapi import query_names
from core.api.pagination import Page
from core.models import KeptAnswer, Scope, User, Workspace
from core.output import Output
from core.web.access import public
from core.web.requests import holds_nul


class BearerAuthentication(BaseAuthentication):
    def authenticate(self, request: Request) -> tuple[User, Actor]:
        scheme, _, secret = request.headers.get("Authorization", "").partition(" ")
        if scheme.lower() == "bearer" and (actor := tokens.actor_of_token(secret.strip())):
            return actor.person, actor
        raise AuthenticationFailed(
            "Send a token that is neither expired nor revoked, as `Authorization: Bearer TOKEN`."
        )

    def authenticate_header(self, request: HttpRequest) -> str:
        return "Bearer"


def checked(kind: type[Serializer], given: Any) -> dict[str, Any]:
    serializer = kind(data=given)
    serializer.is_valid(raise_exception=True)
    return serializer.validated_data


class ApiView(GenericAPIView):
    """The base of every endpoint."""

    authentication_classes = [BearerAuthentication]
    # The scope that each HTTP method needs. A method that is not here is closed.
    scopes: ClassVar[Mapping[str, Scope]] = {"GET": Scope.READ}
    _claim: KeptAnswer | None = None
    _is_withheld = False

    @classmethod
    def as_view(cls, **options: Any) -> Any:
        return public(super().as_view(**options))

    @property
    def actor(self) -> Actor:
        assert isinstance(self.request.auth, Actor)
        return self.request.auth

    @property
    def allowed_methods(self) -> list[str]:
        return [method for method in super().allowed_methods if method not in ("HEAD", "OPTIONS")]

    def dispatch(self, request: HttpRequest, *arguments: Any, **path: Any) -> Any:
        with ExitStack() as self._during_request:
            response = super().dispatch(request, *arguments, **path)
        if self._claim:
            rendered = response.render() if isinstance(response, Response) else response
            idempotency.keep(self._claim, rendered, self._is_withheld)
        response["Cache-Control"] = "no-store"
        return response

    def perform_content_negotiation(self, request: Request, force: bool = False) -> Any:
        """Each endpoint has one kind of answer, whatever the Accept header says."""
        return super().perform_content_negotiation(request, force=True)

    def perform_authentication(self, request: Request) -> None:
        assert self.actor.token
        count_request(self.actor.token)

    def check_permissions(self, request: Request) -> None:
        if request.method not in self.scopes:
            self.http_method_not_allowed(request)
        self.actor.require(self.scopes[request.method])

    def initial(self, request: Request, *arguments: Any, **path: Any) -> None:
        super().initial(request, *arguments, **path)
        self._during_request.enter_context(timezone.override(Workspace.current().time_zone))
        self._check_address(request)
        if not request.content_type.startswith("multipart/"):
            _ = request.body  # Django refuses one that is too large.
        if request.method == "POST" and idempotency.HEADER in request.headers:
            assert self.actor.token
            self._claim = idempotency.claim(request, self.actor.token)

    def handle_exception(self, error: Exception) -> Any:
        if isinstance(error, idempotency.AlreadyAnswered):
            return error.response
        self._is_withheld = isinstance(error, Withheld)
        return super().handle_exception(error)

    def known_parameters(self) -> Collection[str]:
        return query_names(self.request.resolver_match.route, self.request.method)

    def _check_address(self, request: Request) -> None:
        if holds_nul(request):
            raise InvalidInput("An address cannot hold a NUL character. Remove it.")
        known = self.known_parameters() if request.query_params else ()
        for name in request.query_params:
            if name not in known:
                message = f"There is no parameter {name!r} here. Parameters: {listed(known)}."
                raise InvalidInput(message, field=name)


def endpoint(summary: str, output: type[Output] | None, status: int = 200, **schema: Any) -> Any:
    """Documents a method, and answers with what it returns as `output`, unless that is a response.

    For `page_of`, it returns all the rows, as a queryset.
    """
    responses = output if status == 200 else {status: output}

    def decorate(method: Callable[..., Any]) -> Any:
        @extend_schema(summary=summary, responses=responses, **{"request": None} | schema)
        @wraps(method)
        def answer(view: ApiView, request: Request, **path: Any) -> Response:
            found = method(view, request, **path)
            if isinstance(found, Response) or output is None:
                return found or Response(status=status)
            if issubclass(output, Page):
                found = output.of(view.paginate_queryset(found), next=view.paginator.next)
            return Response((found if isinstance(found, output) else output.of(found)).data, status)

        return answer

    return decorate
