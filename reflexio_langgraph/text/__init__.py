"""All that knows English or the form of a text."""
