homography:
- [3.8, 0.05, 12.0]
- [-0.04, 3.9, 7.0]
- [1.0e-05, -2.0e-05, 1.0]
rgb_size: [640, 480]
thermal_size: [160, 120]
undistorted: false
format_version: 1
