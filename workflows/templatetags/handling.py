from django import template

from workflows.handling.attention import title_of

register = template.Library()
register.filter("item_title", title_of)
