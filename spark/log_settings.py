from typing import Any

FORMATTERS = {"text": "core.logs.Text", "json": "core.logs.JsonLines"}
LEVELS = ("DEBUG", "INFO", "WARNING", "ERROR", "CRITICAL")


def logging_for(level: str, form: str) -> dict[str, Any]:
    if form not in FORMATTERS:
        raise ValueError("SPARK_LOG_FORMAT must be text or json")
    if level not in LEVELS:
        raise ValueError(f"SPARK_LOG_LEVEL must be one of {', '.join(LEVELS)}")
    handler = {"class": "logging.StreamHandler", "formatter": "own", "filters": ["own"]}
    return {
        "version": 1,
        "disable_existing_loggers": False,
        "formatters": {"own": {"()": FORMATTERS[form]}},
        "filters": {"own": {"()": "core.logs.WorthLogging"}},
        "handlers": {"stderr": handler},
        "root": {"handlers": ["stderr"], "level": level},
        "loggers": {
            # Below these levels they pass addresses, passwords and mail to any handler.
            "mail.log": {"level": "ERROR"},
            "axes": {"level": "ERROR"},
            "waitress.queue": {"level": "ERROR"},
            "imapclient": {"level": "WARNING"},
            "oauthlib": {"level": "WARNING"},
            "requests_oauthlib": {"level": "WARNING"},
            "msal": {"level": "WARNING"},
            "urllib3": {"level": "ERROR"},
            "django.request": {"level": "ERROR"},
        },
    }
