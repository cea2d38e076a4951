"""From a run to lessons. `intake` saves it, the `worker` picks it up, and `pipeline` learns."""
