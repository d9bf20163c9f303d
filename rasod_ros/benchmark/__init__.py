"""`rasod bench`: latency, throughput and memory of each backend and precision."""
