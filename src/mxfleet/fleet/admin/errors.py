"""The error of a failed operator command."""


class ControlError(Exception):
    """An operator's command failed. The message gives the cause and the fix.

    `usage_error` is true if the arguments or the config are wrong, which means exit code 2.
    """

    def __init__(self, why: str, *, usage_error: bool = False) -> None:
        super().__init__(why)
        self.usage_error = usage_error
