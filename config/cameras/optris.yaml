# Optris PI and Xi, on the raw 16-bit topic. The image repeats while the shutter is closed.
/**:
  ros__parameters:
    frozen_after: 0.6
    # optris_drivers publishes (°C + 100) × 10.
    thermal_kelvin_per_count: 0.1
    thermal_kelvin_offset: 173.15
