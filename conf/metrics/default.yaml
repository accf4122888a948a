# Logged as FAMILY/val_KEY and FAMILY/test_KEY. Switch one off with null: metrics.tracking=null.
clustering:
  _target_: sgccca.metrics.clustering.ClusteringMetrics
ranking:
  _target_: sgccca.metrics.ranking.RankingMetrics
assignment:
  _target_: sgccca.metrics.assignment.AssignmentMetrics
global:
  _target_: sgccca.metrics.consistency.GlobalMetrics
tracking: # after the training, through the tracker that tracker= names
  _target_: sgccca.lightning_modules.callbacks.TrackingMetrics
  new_after: 2.0 # seconds away after which, without features, someone counts as a new person
  estimate_rate: ${oc.select:setup.estimate_rate,false} # else no rate means no sequence
