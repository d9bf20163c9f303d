"""The inference backends. Each one imports its runtime only when it is selected."""
