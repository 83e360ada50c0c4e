"""Saving emails. Each save is a run on a worker, and its `summary` tells what it did."""

from typing import Any

from rest_framework.request import Request
from rest_framework.response import Response

from core.api.views import ApiView
from core.models import Scope
from ingestion.actions.save_emails import SAVE_ALL_EMAILS, SAVE_EMAILS
from ingestion.exploring.saving import start_save
from workflows.api.answers import answer_with_run, answers_with_run
from workflows.api.inputs import validated
from workflows.registry import Action


class SaveView(ApiView):
    scopes = {"POST": Scope.SAVE}
    dry_run = False

    def save(self, action: Action[Any]) -> Response:
        settings = validated(action.settings, self.request.data)
        return answer_with_run(self.request, start_save(self.user, action, settings, self.dry_run))


class SaveEmailsView(SaveView):
    @answers_with_run(request=SAVE_EMAILS.settings)
    def post(self, request: Request) -> Response:
        """Save the newest matching emails, once each. A dry run lists them and saves nothing."""
        return self.save(SAVE_EMAILS)


class SaveAllEmailsView(SaveView):
    @answers_with_run(request=SAVE_ALL_EMAILS.settings)
    def post(self, request: Request) -> Response:
        """Save every matching email, once each. A dry run lists them and saves nothing."""
        return self.save(SAVE_ALL_EMAILS)
