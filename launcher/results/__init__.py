"""From jobs' metrics to scores, tables and plots."""
