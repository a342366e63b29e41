# Hunts flaky tests %EVERY%. GitLab keeps schedules outside this file: under Build > Pipeline schedules, add one
# with the pattern "%CRON%" and the description "deflake" (before GitLab 17.8, the variable DEFLAKE_SCHEDULE=1).
# These jobs need no token.
.deflake:
  image: %IMAGE%
  stage: %STAGE%
  timeout: 75m
  inherit:
    default: [tags]
  variables:
    GOCACHE: $CI_PROJECT_DIR/.deflake-cache/go
    UV_CACHE_DIR: $CI_PROJECT_DIR/.deflake-cache/uv
    npm_config_cache: $CI_PROJECT_DIR/.deflake-cache/npm
%IF submodules%
    GIT_SUBMODULE_STRATEGY: recursive
%END%
  cache:
    key: hunt-%TOOL_KEY%
    paths:
      - .deflake-cache
      %CACHED_LIST%
  rules:
    - if: $DEFLAKE_SCHEDULE || $CI_PIPELINE_SCHEDULE_DESCRIPTION == "deflake"
  before_script:
    - |
      mkdir -p .deflake-cache && echo '*' > .deflake-cache/.gitignore
      %ENTER%
      %INSTALL%
      %PREPARE%

deflake-hunt:
  extends: .deflake
  needs: []
  parallel: %SHARDS%
  script:
    - |
      # Findings and unfinished work are for the report job to judge.
      %DEFLAKE% --shard "$CI_NODE_INDEX/$CI_NODE_TOTAL" --seed "$CI_PIPELINE_ID" --budget 45m \
        --out "deflake-shards/$CI_NODE_INDEX"%FLAGS% ||
        case $? in 1 | 3 | 5) ;; *) exit 1 ;; esac
  artifacts:
    when: always
    expire_in: 7 days
    paths:
      - %PATH deflake-shards%

deflake-report:
  extends: .deflake
  needs: [deflake-hunt]
  rules:
    - if: $DEFLAKE_SCHEDULE || $CI_PIPELINE_SCHEDULE_DESCRIPTION == "deflake"
      when: always
  script:
    - |
      # Any finding or missing shard fails the job.
      status=0
      %DEFLAKE% merge deflake-shards --out deflake-out || status=$?
%IF fix%
      %DEFLAKE% fix --out deflake-out || case $? in 1 | 5) ;; *) exit 1 ;; esac
%END%
      exit "$status"
  artifacts:
    when: always
    paths:
      - %PATH deflake-out%
    reports:
      junit: %PATH deflake-out/junit.xml%
