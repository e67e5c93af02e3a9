"""Where workers start. Every backend runs the same worker."""
