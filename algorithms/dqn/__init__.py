"""Deep Q-networks (Mnih et al., 2015), with double Q, a dueling head and prioritised replay."""
