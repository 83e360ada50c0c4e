from django.apps import AppConfig


class TablesConfig(AppConfig):
    name = "tables"

    def ready(self) -> None:
        from tables.actions.map_columns import MAP_COLUMNS
        from tables.actions.write_file import WRITE_FILE
        from tables.mapping import panel as mapping_panel
        from workflows.registry import register_action

        register_action(MAP_COLUMNS)
        register_action(WRITE_FILE)
        mapping_panel.register()
