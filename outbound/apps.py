from django.apps import AppConfig


class OutboundConfig(AppConfig):
    name = "outbound"

    def ready(self) -> None:
        from outbound.copying.register import register_copy_files
        from outbound.databases.write import WRITE_TO_DATABASE
        from outbound.email.transports.base import register_transport
        from outbound.email.transports.smtp import SMTP_KINDS
        from workflows.registry import register_action
        from workflows.web.hooks import Extras, register_extras

        register_copy_files()
        for kind in SMTP_KINDS:
            register_transport(kind)
        register_action(WRITE_TO_DATABASE)
        register_extras(WRITE_TO_DATABASE, Extras("database-zap", passes_on=True))
