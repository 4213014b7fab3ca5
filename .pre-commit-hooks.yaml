- id: brakeline
  name: new duplicate code
  description: Refuse a commit that adds a copy of other code.
  language: python
  entry: brakeline scan --staged
  args: [--fail-on-new, --tests=skip]
  # A copy's origin is in any file, so the scan reads the whole index, once.
  pass_filenames: false
  # A gate that reads no source file fails, so a commit without any does not run it.
  # pre-commit has no type for some suffixes, so names decide.
  # A name with no suffix or leading capital may be a script.
  files: |
    (?x) (^|/)[^A-Z./][^./]*$ | \.(?i:
      py|pyw|ipynb|[cm]?[jt]s|[jt]sx|vue|svelte|astro|go|rs|java|cs|rb|rake|php|kts?|swift|scala|sc|sbt
      |[ch](pp|xx|\+\+)?|cc|hh|cppm|ixx|inl|ipp|tcc|tpp|cuh?|hip|ino|(ba|k|z)?sh|bats
    )$
  stages: [pre-commit]
  minimum_pre_commit_version: "3.2.0"
