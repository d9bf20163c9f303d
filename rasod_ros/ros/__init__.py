"""The only package that imports ROS: the node, its tools and an example consumer."""
