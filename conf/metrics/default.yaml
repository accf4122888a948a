clustering:
  _target_: sgccca.metrics.clustering.ClusteringMetrics
