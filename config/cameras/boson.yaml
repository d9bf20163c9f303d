# FLIR Boson. Its telemetry rows (640x514, 320x258) are detected and cropped without a setting.
/**:
  ros__parameters:
    # The image repeats while the shutter is closed.
    frozen_after: 0.6
