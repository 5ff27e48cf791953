"""Why an operator's command could not be carried out."""


class ControlError(Exception):
    """The message names the cause and the mend. `wrong_call` covers a wrong config too."""

    def __init__(self, why: str, *, wrong_call: bool = False) -> None:
        super().__init__(why)
        self.wrong_call = wrong_call
