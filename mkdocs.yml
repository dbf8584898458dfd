site_name: seedrace
use_directory_urls: false  # So that site/index.html works with no server.
hooks: [tools/site.py]

theme:
  name: readthedocs
  highlightjs: false  # It would be loaded from another site.

markdown_extensions:
  - toc: {permalink: true}

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - Start here: [README.md, tutorial.md, glossary.md, limits.md]
  - Sweep your code: [scripts.md, your-own-trainer.md, sweep-file.md, tune.md]
  - Choose what to try: [baseline.md, budget.md, learn-from.md]
  - Stop, resume or steer: [failures.md, resuming.md, steering.md]
  - Use more machines: [clusters.md, slurm.md, kubernetes.md, doctor.md]
  - Read the results: [report.md, mlflow.md, compare.md, figures.md]
  - Train a robot: [isaaclab-ppo.md, grpo.md, grpo-environments.md, grpo-cameras.md, fb-cpr.md, g1.md, fb-cpr-robots.md]
  - Reference:
      - reference/sweep-keys.md
      - reference/flags.md
      - commands.md
      - reference/python.md
      - reference/result.md
      - reference/isaaclab-ppo-params.md
      - reference/grpo-params.md
      - reference/fb-cpr-params.md
      - formats.md
      - reference/journal.md
      - CHANGELOG.md
  - The statistics: [race.md, effects.md, benchmarks.md]
  - Change seedrace: [CONTRIBUTING.md, architecture.md]
