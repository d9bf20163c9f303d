from rasod_ros.utils.tables import Table

TABLE = Table("Scores", ("Set", "Frames"), [("a|b\x1b\n", "7")], text_column_count=1)


def test_text_format_aligns_columns_and_replaces_control_characters():
    assert TABLE.format_text().splitlines() == ["Scores", "Set    Frames", "a|b??       7"]


def test_markdown_format_escapes_markup():
    assert TABLE.format_markdown().splitlines()[-2:] == ["| --- | --: |", r"| a\|b?? | 7 |"]
