format: 1
cameras:
  door:
    size: [96, 64]
    video: [door_20260601_100000.mp4, door_20260601_100030.mp4]
    start: '2026-06-01T10:00:00+02:00'
  desk:
    size: [96, 64]
    video: desk.mp4
    start: '2026-06-01T10:00:30+02:00'
detections: detections.csv
embeddings: features.npy
time_tolerance: 0.055
fps: 10.0
