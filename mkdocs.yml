site_name: samgep
hooks: [docs/_site.py]
exclude_docs: |
  _site.py
  __pycache__/
use_directory_urls: false  # so that the built site opens from disk
theme:
  name: readthedocs
  highlightjs: false  # it would load from another host
  navigation_depth: 2
extra_css: [site.css]
validation:
  anchors: warn
markdown_extensions:
  - toc: {permalink: true}
  - pymdownx.highlight: {noclasses: true}
  - pymdownx.superfences
  - pymdownx.arithmatex: {generic: true}
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            inherited_members: true
            show_bases: false
            heading_level: 3
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            docstring_section_style: list
            docstring_options: {warnings: false}
            filters: ["!^_"]
