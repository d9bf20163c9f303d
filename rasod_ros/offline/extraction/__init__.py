"""Training sets from unlabeled recordings, and the correction of their masks."""
