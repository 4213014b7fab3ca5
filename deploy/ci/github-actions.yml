# Save as .github/workflows/brakeline.yml, and set PACKAGE.
name: Brakeline

on: pull_request

concurrency:
  group: brakeline-${{ github.event.pull_request.number }}
  cancel-in-progress: true

env:
  PACKAGE: git+https://git.example.com/brakeline.git@COMMIT

jobs:
  review:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    permissions:
      contents: read
      pull-requests: write
    steps:
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - run: pip install "$PACKAGE"
      # It fetches the pull request itself, so none of the change's files lie beside the token.
      - run: brakeline review --pr "$PULL_REQUEST" --post --fail-on medium
        env:
          PULL_REQUEST: ${{ github.event.pull_request.html_url }}
          BRAKELINE_GITHUB_URL: ${{ github.api_url }}
          BRAKELINE_GITHUB_TOKEN: ${{ github.token }}

  scan:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    permissions:
      actions: read
      contents: read
      security-events: write
    steps:
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - run: pip install "$PACKAGE"
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
          persist-credentials: false
      - run: >-
          brakeline scan --baseline "origin/$GITHUB_BASE_REF" --fail-on-new --tests skip
          --output "$RUNNER_TEMP/scan.sarif"
      # Remove this step if the repository has no code scanning.
      - if: ${{ !cancelled() }}
        uses: github/codeql-action/upload-sarif@v4
        with:
          sarif_file: ${{ runner.temp }}/scan.sarif
