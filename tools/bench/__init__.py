"""Times Lampyr beside its peers, in one run on one thread: `python -m tools.bench [NAME]...`."""
