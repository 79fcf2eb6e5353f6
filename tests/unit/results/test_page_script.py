"""Making the report's script smaller must not change what it does."""

import pytest

from ckflow.report.html.page import without_layout


def test_only_indentation_and_whole_lines_of_comment_go():
    code = ["/** Kept. */ first();", "text = `a${b ? ` and ${c}, d` : ' // e'}`;"]
    script = f"// One.\n{code[0]}\n  /**\n   * Two.\n   */\n  {code[1]}\n"
    assert without_layout(script).splitlines() == code


def test_text_that_spans_lines_is_refused():
    with pytest.raises(AssertionError, match="one line"):
        without_layout("text = `a\n  b`;\n")
