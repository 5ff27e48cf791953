"""An agent's repos: listing and reading them, finding relevant files, and changing files."""
