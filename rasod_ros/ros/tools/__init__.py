"""Players, the demo, the soak test and the node benchmark."""
