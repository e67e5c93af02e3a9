"""The run folder: plans, claims and outcomes, and the states that follow from them."""
