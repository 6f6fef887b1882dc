from trimtab.runs.studies import Comparison, Curve, Variant
from trimtab.views import pages


def test_users_text_stays_text():
    name = '</script><a href="x">'
    fields = {"algo": "ppo", "steps": 1, "runs": [], "seeds": [0], "scores": [1.0], "iqm": 1.0}
    variant = Variant(name=name, low=None, high=None, failed={name: name}, curve=Curve(), **fields)
    result = Comparison(variants=[variant], pairs=[], which="last", winner=None, verdict=name)
    page = pages.comparison(name, result)
    assert name not in page
    assert "\\u003ca href" not in page  # which Plotly would turn into a link
    assert "&lt;/script&gt;" in page
