# Groups the node's statuses on /diagnostics_agg, the topic that rqt_robot_monitor reads.
# Pass it to diagnostic_aggregator's aggregator_node, or copy `rasod` into the robot's own file.
/**:
  ros__parameters:
    rasod:
      type: diagnostic_aggregator/GenericAnalyzer
      path: Saliency
      contains: ["rasod: "]
