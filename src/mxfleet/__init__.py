"""A fleet of encrypted Matrix agents."""
