import json

from click.testing import CliRunner

from spark.cli.table import table


def test_it_prints_columns_and_rows_with_its_notes_apart(tmp_path):
    path = tmp_path / "nav.csv"
    path.write_text("Report\nDay;NAV\n03/04/2026;1,234\n")

    result = CliRunner().invoke(table, [str(path), "--json", "--day-first", "--decimal-mark", ","])

    assert json.loads(result.stdout) == {
        "columns": [{"name": "Day", "type": "date"}, {"name": "NAV", "type": "number"}],
        "rows": [{"Day": "2026-04-03", "NAV": "1.234"}],
    }
    assert 'Row 1 was passed over as a title: "Report"' in result.stderr


def test_the_order_of_dates_has_no_default(tmp_path):
    path = tmp_path / "nav.csv"
    path.write_text("Day\n03/04/2026\n")

    assert "Set Day-first dates" in str(CliRunner().invoke(table, [str(path)]).exception)
