"""From what the user has to what an algorithm sees."""
