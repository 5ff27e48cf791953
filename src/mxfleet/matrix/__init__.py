"""Connects an agent to Matrix. This is the only package that imports mautrix and olm."""

from mxfleet.matrix.api import AccountError
from mxfleet.matrix.chat import MatrixChat, open_chat

__all__ = ["AccountError", "MatrixChat", "open_chat"]
