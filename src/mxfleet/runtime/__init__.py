"""Takes triggers in, keeps their turns in order, and carries out the steps that core/ names."""
