# FLIR Lepton: under 9 new images a second, each of which may be sent three times.
# Its telemetry rows (160x122, 80x63) are detected and cropped without a setting.
/**:
  ros__parameters:
    camera_timeout: 0.4
    frozen_after: 0.6
