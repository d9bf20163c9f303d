# InfiRay P2 Pro and related cameras. A double-height frame (256x384), whose lower half holds
# temperatures, is detected and split without a setting.
/**:
  ros__parameters:
    # The image repeats while the shutter is closed.
    frozen_after: 0.6
