site_name: orderengine
site_dir: build/manual
strict: true
use_directory_urls: false # so that it opens from a folder
theme: { name: readthedocs, highlightjs: false }
validation: { omitted_files: warn, absolute_links: warn, unrecognized_links: warn, anchors: warn }
markdown_extensions: [pymdownx.superfences]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [python]
          options:
            show_root_heading: true
            show_source: false
            show_if_no_docstring: true
            merge_init_into_class: true
            separate_signature: true
            filters: public
            docstring_options: { warnings: false } # one entry may cover several arguments
nav:
  - Start:
      - index.md
      - installing.md
      - adding.md
  - Guides:
      - training.md
      - networks.md
      - recipes.md
      - pytorch.md
      - sweeps.md
      - sweep-command.md
      - commute.md
      - analysis.md
      - influence.md
      - studies.md
      - stepping.md
      - c-library.md
      - profiling.md
      - back-ends.md
  - Reference:
      - api.md
      - docstrings.md
      - same-bits.md
      - limits.md
      - formats.md
      - reproductions.md
  - Internals:
      - architecture.md
      - performance.md
      - gpu.md
      - triton.md
