"""GPUs: finding them, leasing them to jobs, and telling a bad card from a bad job."""
