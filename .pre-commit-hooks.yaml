- id: brakeline
  name: new duplicate code
  description: Refuse a commit that adds a copy of other code.
  language: python
  entry: brakeline scan --staged
  args: [--fail-on-new, --tests=skip]
  # A copy's origin is in any file, so the scan reads the whole index, once.
  pass_filenames: false
  # A gate that reads no source file fails, so a commit without any does not run it.
  types_or: [astro, c, "c#", c++, cuda, go, java, javascript, jsx, jupyter, kotlin, php, python, ruby, rust,
             scala, shell, svelte, swift, ts, tsx, vue]
  stages: [pre-commit]
  minimum_pre_commit_version: "3.2.0"
