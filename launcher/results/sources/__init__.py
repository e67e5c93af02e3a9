"""The files that metrics are read from. Each module finds a metric's points, and lists names."""
