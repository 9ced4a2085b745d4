site_name: fusecost
site_dir: build/site
strict: true
validation: {anchors: warn, omitted_files: warn, unrecognized_links: warn}
theme: {name: material, font: false, features: [navigation.sections]}
hooks: [docs/reference/generate.py]
exclude_docs: "*.py\n__pycache__"
markdown_extensions: [pymdownx.superfences]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            show_root_heading: true
            show_if_no_docstring: true
            show_source: false
            show_bases: false
            separate_signature: true
            show_labels: false
            heading_level: 3

nav:
  - index.md
  - concepts.md
  - results.md
  - Tutorials: [tutorials/pytorch.md, tutorials/jax.md, tutorials/own-compiler.md, tutorials/service.md]
  - PyTorch and JAX: [torch-compile.md, torch-safety.md, jax.md, tuning.md, gpu.md]
  - Planning: [planning.md, rules.md, explaining.md, pages.md, batch-scoring.md, onnx.md, hlo.md, ascend.md]
  - Timings and models:
      [own-compiler.md, profiling.md, existing-timings.md, training.md, compilers.md, data-science.md]
  - The service: [http.md, operating.md, store.md]
  - Reference: [reference/python.md, reference/commands.md, reference/routes.md, command-line.md, formats.md]
  - Shipped models: [models/inductor-cpu.md, models/xla-cpu.md, models/inductor-h200.md, models/ascend.md, data.md]
  - Internals: [architecture.md, features.md, search.md]
