"""Stubs, and the data that they fetch."""

from bootstrap_api.render.stubs.callback import Callback
from bootstrap_api.render.stubs.documents import render_fetched, render_harmless, render_stub

__all__ = ["Callback", "render_fetched", "render_harmless", "render_stub"]
