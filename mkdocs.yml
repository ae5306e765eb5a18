site_name: serried
site_dir: build/site
use_directory_urls: false # so that the pages open without a server
strict: true
theme:
  name: material
  font: false
  palette: { primary: black, accent: red }
  features: [navigation.sections, content.code.copy]
markdown_extensions: [tables, def_list, pymdownx.superfences, toc: { permalink: true, toc_depth: 3 }]
hooks: [docs/site/pages.py]
exclude_docs: "/site/**/*.py*"
extra_css: [site/style.css]
not_in_nav: source/
validation: { omitted_files: warn, unrecognized_links: warn, anchors: warn }
nav:
  - Home: index.md
  - Rows: layouts.md
  - Guides:
      - graphs.md
      - language-models.md
      - optimizers.md
  - Frameworks:
      - pytorch.md
      - jax.md
      - cpp.md
      - porting.md
  - Rules:
      - reference.md
      - operators.md
      - updates.md
      - numerics.md
      - setup.md
  - Speed:
      - performance.md
      - gpu.md
      - cpu.md
  - architecture.md
