"""Per-frame logic shared by the node and offline runs. It does not import ROS."""
