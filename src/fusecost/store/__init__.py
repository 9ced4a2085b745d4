"""What a team keeps in a database: timings, promoted models and their drift, and tuned plans."""
