import pytest

from dal_plot import command, curves


@pytest.fixture
def figures(monkeypatch):
    """Figures by name, not rendered, since that takes most of the time. No corpus is loaded."""
    drawn = {}
    monkeypatch.setattr(curves, "save", lambda figure, name, args: drawn.update({name: figure}))
    monkeypatch.setattr(command, "show_selection", lambda *args: None)
    return drawn
