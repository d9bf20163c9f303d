"""Multi-object tracking, target selection, and each object's temperature and 3D position."""
