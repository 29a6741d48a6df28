"""Stubs, and the data that they fetch."""

from bootstrap_api.render.stubs.callback import Callback
from bootstrap_api.render.stubs.documents import render_harmless, render_stub
from bootstrap_api.render.stubs.fetched import render_fetched

__all__ = ["Callback", "render_fetched", "render_harmless", "render_stub"]
