"""The dashboard.

`update` decides and `pages` draws; both are pure. `adapter` does what was decided, through the
operations that the commands use, and `app` ties them to Textual. Text is masked before it enters
the model, and its hidden characters are spelled out as it is drawn.
"""
