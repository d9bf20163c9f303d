"""Code of the launch files, which may import only the standard library, PyYAML and ROS.

`ros2 launch` runs in ROS's own interpreter, which lacks the packages of requirements.txt.
"""
