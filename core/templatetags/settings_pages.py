from django import template

from core.models import User
from core.web.settings_pages import SettingsPage, pages_for

register = template.Library()


@register.simple_tag
def settings_pages(user: User) -> list[SettingsPage]:
    return pages_for(user)
