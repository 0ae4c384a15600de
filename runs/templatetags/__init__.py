"""The template filters and tags of the console."""
