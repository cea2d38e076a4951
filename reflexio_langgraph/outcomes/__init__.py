"""Whether lessons help: a run's verdict, credit to its lessons, their lift, and quarantine."""
