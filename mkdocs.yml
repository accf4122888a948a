site_name: sgccca
site_dir: build/site
use_directory_urls: false # so that it opens as files too
theme:
  name: readthedocs
  highlightjs: false # it would load scripts from another site
hooks: [docs/hooks.py]
exclude_docs: |
  *.py
  __pycache__/
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - index.md
  - Tutorials: [walkthrough.md, tutorial.md]
  - Research: [training.md, studies.md, data.md, methods.md, metrics.md, extending.md, pictures.md]
  - Your own cameras:
      - videos.md
      - site.md
      - live.md
      - rigs.md
      - time.md
      - formats.md
      - calibrate.md
      - check.md
      - tracking.md
      - report.md
      - api.md
  - Background: [how-it-works.md, results.md, speed.md, raylink.md, architecture.md]
  - Reference: [reference/commands.md, reference/config.md, reference/python.md]
