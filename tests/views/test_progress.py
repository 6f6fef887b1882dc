import pytest

from trimtab.views.progress import curve
from trimtab.views.summary import number, plain


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (-1328.4, "-1,328"),
        (500.0, "500"),
        (0.7346, "0.7346"),
        (1.6e6, "1,600,000"),
        (5.1e-5, "5.1e-05"),
        (0, "0"),
    ],
)
def test_numbers_keep_four_digits(value, text):
    assert number(value) == text


def test_control_characters_become_text():
    assert plain("a\033[2J\rb") == "a\\x1b[2J\\rb"


def test_the_curve_spans_the_budget_and_rises_with_the_return():
    rows = curve([(0, -10.0), (25, 0.0), (50, 10.0)], budget=100, width=4, blocks=" 12345678")
    assert rows[0] == ("10", "  8")
    assert rows[-1] == ("-10", "188")
