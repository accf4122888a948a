# Each family is a torchmetrics Metric, logged as FAMILY/val_KEY and FAMILY/test_KEY.
clustering:
  _target_: sgccca.metrics.clustering.ClusteringMetrics
ranking:
  _target_: sgccca.metrics.ranking.RankingMetrics
assignment:
  _target_: sgccca.metrics.assignment.AssignmentMetrics
global:
  _target_: sgccca.metrics.consistency.GlobalMetrics
