import types

from report_helpers import Line

import qwell


def test_a_notebook_gets_a_live_curve_and_rich_results(monkeypatch):
    import IPython.display

    shown = []
    handle = types.SimpleNamespace(update=lambda bundle, raw: shown.append(bundle["text/html"]))
    monkeypatch.setattr(IPython, "get_ipython", lambda: types.SimpleNamespace(kernel=object()))
    monkeypatch.setattr(IPython.display, "display", lambda *_, **__: handle)
    agent = qwell.train(Line, steps=2000)
    assert "2,000 steps" not in shown[0]
    assert "2,000 steps" in shown[-1]
    assert "<polyline" in shown[-1]
    assert "&lt;report_helpers:Line&gt;" in agent._repr_html_()
    assert "100.0%" in agent.score._repr_html_()
