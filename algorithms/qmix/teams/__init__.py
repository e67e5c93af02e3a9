"""Multi-agent environments behind one batched interface."""
