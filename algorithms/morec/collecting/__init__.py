"""Making datasets: from random actions, a given policy, or SAC trained online."""
