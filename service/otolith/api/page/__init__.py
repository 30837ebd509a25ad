"""The web page, and the routes that it needs beside /v1/classify."""

from otolith.api.page.routes import router

__all__ = ["router"]
