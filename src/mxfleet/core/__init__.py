"""Every decision, as pure functions over frozen values. Nothing here does IO or reads a clock."""
