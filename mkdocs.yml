site_name: graphtraj
site_description: Graph networks for things that move
use_directory_urls: false  # so that the site also opens from files
exclude_docs: tools/
watch: [README.md, examples, graphtraj]
hooks: [docs/tools/pages.py]

nav:
  - Home: index.md
  - Installing: installing.md
  - Four systems as graphs: systems.md
  - Guides:
      - Tracking: tracking.md
      - Forecasting: forecasting.md
      - Nowcasting: nowcasting.md
      - Your own model: your-model.md
      - GPUs and clusters: devices.md
      - Examples: examples.md
  - Layers and kernels:
      - Time-aware layers: layers.md
      - Social layers: social-layers.md
      - Grid layers: grid-layers.md
      - Ops and kernels: ops.md
  - Moving from other code: migration.md
  - Formats and limits: formats.md
  - Benchmarks: benchmarks.md
  - Model cards:
      - Tracker: tracker-card.md
      - Flat MPNTrack: flat-tracker.md
      - Forecaster: forecaster-card.md
      - Nowcaster: nowcaster-card.md
  - API reference:
      - ops: api/ops.md
      - graphs: api/graphs.md
      - nn: api/nn.md
      - models: api/models.md
      - tracking: api/tracking.md
      - forecasting: api/forecasting.md
      - nowcasting: api/nowcasting.md
      - runtime: api/runtime.md
  - Contributing: contributing.md

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false  # the site loads nothing from other hosts
  palette: {primary: blue grey, accent: deep orange}
  icon: {logo: material/graph-outline}
  features: [content.code.copy, navigation.footer, navigation.top, toc.follow]
extra_css: [manual.css]

markdown_extensions:
  - admonition
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true, toc_depth: 3}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            extensions: [docs/tools/docstrings.py]
            docstring_section_style: list
            docstring_options:
              warn_missing_types: false
              warn_unknown_params: false  # one line may describe several
              returns_named_value: false
              returns_multiple_items: false
            filters: ["!^_", "!^(message|aggregate|reset_parameters|extra_repr)$"]
            members_order: [__all__, source]
            show_labels: false
            merge_init_into_class: true
            separate_signature: true
            show_signature_annotations: true
            line_length: 80
            show_if_no_docstring: true
            show_root_full_path: false
            show_root_toc_entry: false
            show_symbol_type_heading: true
            show_source: false
