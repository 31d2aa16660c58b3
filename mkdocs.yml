site_name: invariant
theme: readthedocs
nav:
  - Start here: index.md
  - Stating a problem: problems.md
  - Your own data: your-data.md
  - Control: control.md
  - Exports: exports.md
  - Pictures: pictures.md
  - Choosing a method: methods.md
  - What the answers promise: promises.md
  - Auditing a set: audit.md
  - Mathematics: mathematics.md
  - Sums of squares: sos.md
  - Measurements: measurements.md
  - API: api.md
  - Saved files: format.md
  - Contributing: contributing.md
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_bases: false
            heading_level: 3
