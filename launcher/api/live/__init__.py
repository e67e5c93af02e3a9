"""Results that stay open and follow a running sweep, for a view that asks again and again."""
