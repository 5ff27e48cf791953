"""An agent's repos: what is in them, which files matter for a task, and changes to them."""
