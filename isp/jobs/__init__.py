"""What each command does, from its checked config to its files."""
