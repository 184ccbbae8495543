"""Analytics and their state: arrays in, plain results out. No I/O, threads or clock."""
