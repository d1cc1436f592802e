site_name: ptc_notebook
site_description: A Jupyter workbench for Programmatic Tool Calling
theme:
  name: readthedocs
  highlightjs: false
extra_css: [style.css]

nav:
  - Start here: index.md
  - Would programs pay?:
      - forecast.md
      - importing.md
  - Make a run:
      - tools.md
      - connectors.md
      - models.md
      - routes.md
      - approvals.md
  - See what went wrong:
      - inspector.md
      - replay.md
      - history.md
  - Edit and evaluate:
      - evaluating.md
      - grading.md
      - reports.md
      - verdicts.md
      - comparing.md
      - optimizing.md
  - Conversations:
      - conversations.md
      - agents.md
  - Guard and ship:
      - testing.md
      - study-folder.md
      - shipping.md
  - Reference:
      - glossary.md
      - magics.md
      - reference.md
      - programs.md
      - tool-kinds.md
      - kept-trials.md
      - small-models.md
      - security.md
      - saved-format.md
      - performance.md
      - architecture.md

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_section_style: list
            docstring_options: {warn_missing_types: false}
            filters: ["!^_"]
            heading_level: 3
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_root_heading: true
            show_root_full_path: false
            show_source: false
