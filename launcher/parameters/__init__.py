"""Values, their checks, and how they become a job's arguments and id. This package is pure."""
