"""Workers as the tasks of a Slurm job array."""
