import re


def states_on(page):
    return re.findall(r'class="delivery-state">.*?</svg>([^<]+)', page, re.DOTALL)
