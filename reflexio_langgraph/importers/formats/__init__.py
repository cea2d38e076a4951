"""One adapter for each format. `records.py` says which of them a record goes to."""
