# Hunts flaky tests %EVERY%. In the project's settings, add a schedule trigger ("%CRON%") that sets `deflake` to true.
%IF forge%
# Put DEFLAKE_FORGE_TOKEN in a context called deflake. Jobs that run the project's code do not get that context.
%END%
version: 2.1

parameters:
  deflake:
    type: boolean
    default: false

commands:
  deflake-set-up:
    steps:
      - checkout
%IF compiled%
      - restore_cache:
          keys: ["%TOOL_KEY%-{{ arch }}"]
%END%
      - run:
          name: Install deflake
          command: |
            %INSTALL%
%IF compiled%
      - save_cache:
          key: "%TOOL_KEY%-{{ arch }}"
          paths: [~/.deflake-tool]
%END%

jobs:
  deflake-hunt:
    docker:
      - image: %IMAGE%
    parallelism: %SHARDS%
    steps:
      - deflake-set-up
%IF cache%
      - restore_cache:
          keys:
            - 'deflake-build%CACHE_KEY%'
            - deflake-build
%END%
      - run:
          name: Hunt
          no_output_timeout: 50m
          command: |
            %ENTER%
            %PREPARE%
            # Findings and unfinished work are for the report job to judge.
            shard=$((CIRCLE_NODE_INDEX + 1))
            %DEFLAKE% --shard "$shard/$CIRCLE_NODE_TOTAL" --seed "$CIRCLE_BUILD_NUM" --budget 45m \
              --out "/tmp/deflake/shards/$shard"%FLAGS% ||
              case $? in 1 | 3 | 5) ;; *) exit 1 ;; esac
%IF cache%
      - save_cache:
          key: 'deflake-build%CACHE_KEY%'
          paths:
            %CACHED_LIST%
%END%
      - persist_to_workspace:
          root: /tmp/deflake
          paths: [shards]
%IF fix%

  deflake-fix:
    docker:
      - image: %IMAGE%
    steps:
      - deflake-set-up
      - attach_workspace:
          at: /tmp/deflake
      - run:
          name: Write and verify patches
          no_output_timeout: 50m
          command: |
            %ENTER%
            %PREPARE%
            %DEFLAKE% merge /tmp/deflake/shards --out /tmp/deflake/fixes || case $? in 1 | 3 | 5) ;; *) exit 1 ;; esac
            %DEFLAKE% fix --out /tmp/deflake/fixes || case $? in 1 | 5) ;; *) exit 1 ;; esac
      - persist_to_workspace:
          root: /tmp/deflake
          paths: [fixes]
%END%

  deflake-report:
    docker:
      - image: %IMAGE%
    steps:
      - deflake-set-up
      - attach_workspace:
          at: /tmp/deflake
      - run:
          name: Merge the shards
          command: |
            %ENTER%
            reports=/tmp/deflake/shards
%IF fix%
            if [ -d /tmp/deflake/fixes ]; then reports=/tmp/deflake/fixes; fi
%END%
%IF forge%
            # Flaky tests become issues. Broken tests and missing shards fail the job.
            %DEFLAKE% merge "$reports" --out /tmp/deflake-out --file-issues%OPEN_PR% || test $? -eq 1
            if grep -Eq '"verdict": ?"broken"|"stopped": ?"' /tmp/deflake-out/report.json; then exit 1; fi
      - run:
          name: Propose the quarantine
          when: always
          command: |
            %ENTER%
            %DEFLAKE% quarantine sync --out /tmp/deflake-out --open-pr
%END%
%IF no-forge%
            %DEFLAKE% merge "$reports" --out /tmp/deflake-out
%END%
      - store_artifacts:
          path: /tmp/deflake-out

workflows:
  deflake:
    when: << pipeline.parameters.deflake >>
    jobs:
      - deflake-hunt
%IF fix%
      - deflake-fix:
          requires:
            - deflake-hunt
%END%
      - deflake-report:
%IF forge%
          context: deflake
%END%
          requires:
            - deflake-hunt: [success, failed]
%IF fix%
            - deflake-fix: terminal
%END%
