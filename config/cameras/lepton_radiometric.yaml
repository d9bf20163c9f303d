# FLIR Lepton 2.5 and 3.5 with TLinear on, at its resolution of 0.01 K. Other Leptons, and these
# with TLinear off, send counts that are no temperature; use lepton.yaml for them.
/**:
  ros__parameters:
    camera_timeout: 0.4
    frozen_after: 0.6
    thermal_kelvin_per_count: 0.01
