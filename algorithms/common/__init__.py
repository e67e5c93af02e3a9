"""What the trainers share: flags, the run folder, networks, buffers and environments."""
