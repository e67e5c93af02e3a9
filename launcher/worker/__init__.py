"""The worker that every backend runs. It is given a source of jobs and a source of devices."""
