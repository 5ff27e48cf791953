"""The terminal dashboard.

`update` makes the decisions and `pages` draws; both are pure. `adapter` does the IO, through the
same operations as the CLI, and `app` connects them to Textual. Secrets are masked before text
enters the model, and control characters are escaped when it is drawn.
"""
