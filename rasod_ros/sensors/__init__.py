"""Camera streams over time: synchronization, health monitoring and diagnostic statuses."""
