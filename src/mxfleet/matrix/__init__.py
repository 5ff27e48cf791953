"""An agent's place on Matrix. The only package that knows mautrix and olm."""

from mxfleet.matrix.api import AccountError
from mxfleet.matrix.chat import MatrixChat, open_chat

__all__ = ["AccountError", "MatrixChat", "open_chat"]
