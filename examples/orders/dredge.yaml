lakes:
  lake:
    catalog: ducklake:sqlite:lake/catalog.sqlite
    data_path: lake/data/
    maintain: {expire_older_than: 1h, cleanup_older_than: 1h, orphan_older_than: 1h}

jobs:
  orders:
    lake: lake
    params: {profile: quick} # or small, medium, large
    threads: 4
    memory_limit: 6GB
    retain: {runs: 24, output: light, snapshots: 1}
    steps:
      - {name: generate, sql: steps/1_generate.sql}
      - {name: load, sql: steps/2_load.sql}
      - {name: check load, check: checks/2_load.sql}
      - {name: model, sql: steps/3_model.sql}
      - {name: check model, check: checks/3_model.sql}
      - {name: changes, sql: steps/4_changes.sql}
      - {name: check changes, check: checks/4_changes.sql}
      - {name: events, sql: steps/5_events.sql}
      - {name: check events, check: checks/5_events.sql}
      - {name: quality, sql: steps/6_quality.sql}
      - {name: check quality, check: checks/6_quality.sql}
      - {name: compare, sql: steps/7_compare.sql}
      - {name: times, sql: steps/8_times.sql}
    always:
      # This job is the lake's only user, so what it replaced can go at once. If anything else
      # reads or writes the lake, write `maintain: {}`, which waits out the windows above.
      - maintain: {expire_older_than: 0s, cleanup_older_than: 0s, no_writers: true}

  # Optional, and the only part that needs Python.
  results:
    retain: {runs: 3, output: full}
    steps:
      - notebook: results.py
