"""Results that gen-sweep did not launch. They are read, and never written to."""
