# Where the launch files differ from the defaults in rasod.yaml. A params_file overrides this.
/**:
  ros__parameters:
    sync: message_filters
