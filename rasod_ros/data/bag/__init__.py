"""Reading of ROS 1 and ROS 2 bags and writing of MCAP bags, without a ROS installation."""
