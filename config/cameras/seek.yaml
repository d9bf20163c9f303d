# Seek Thermal: 9 Hz in most models, with no frames while the shutter is closed.
/**:
  ros__parameters:
    camera_timeout: 0.45
    frozen_after: 0.6
