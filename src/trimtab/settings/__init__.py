"""The settings of a run: their types, their spellings and their presets."""
