# Add to .gitlab-ci.yml, and set PACKAGE.
.brakeline:
  image: python:3.12
  timeout: 30 minutes
  variables:
    PACKAGE: git+https://git.example.com/brakeline.git@COMMIT
    GIT_DEPTH: "0"
  before_script:
    - pip install "$PACKAGE"
    # The first is set only in a pipeline that runs on the merged result.
    - BASE="${CI_MERGE_REQUEST_TARGET_BRANCH_SHA:-$CI_MERGE_REQUEST_DIFF_BASE_SHA}"
    # With no base, a merge request would pass unchecked.
    - test -n "$BASE" || test -z "$CI_MERGE_REQUEST_IID"

brakeline-review:
  extends: .brakeline
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  script:
    - brakeline review --base "$BASE" --fail-on medium

# On the default branch it has no gate, and makes the report that merge requests are compared with.
brakeline-scan:
  extends: .brakeline
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
    - if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
  script:
    - >-
      brakeline scan ${BASE:+--baseline "$BASE" --fail-on-new} --tests skip
      --format codequality --output gl-code-quality-report.json
  artifacts:
    when: always
    reports:
      codequality: gl-code-quality-report.json
