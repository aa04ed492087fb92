# Each rule is quiet at first, and then fires for the instance named bad and for no other.
# A series has one value a minute.
rule_files: [alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="j",instance="bad"}', values: 1x9 0x20}
      - {series: 'ortserve_build_info{job="j",instance="bad"}', values: 1x9 stale}
      - {series: 'up{job="j",instance="restarted"}', values: 1x16 0 0 1x11}
      - {series: 'ortserve_build_info{job="j",instance="restarted"}', values: 1x30}
      - {series: 'up{job="j",instance="another-program"}', values: 0x30}
    alert_rule_test:
      - {alertname: OrtserveDown, eval_time: 12m, exp_alerts: []}
      - alertname: OrtserveDown
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: critical, job: j, instance: bad}
            exp_annotations:
              summary: bad does not answer scrapes.
              description: Check that the process runs, and that it was not killed for memory.

  - interval: 1m
    input_series:
      - {series: 'ortserve_model_load_failing{job="j",instance="bad",model_name="m"}', values: 1x30}
      - {series: 'ortserve_model_load_failing{job="j",instance="retried",model_name="m"}', values: 0x7 1 1 0x20}
    alert_rule_test:
      - {alertname: OrtserveModelLoadFailing, eval_time: 2m, exp_alerts: []}
      - alertname: OrtserveModelLoadFailing
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, job: j, instance: bad, model_name: m}
            exp_annotations:
              summary: m failed to load on bad.
              description: An earlier version may still be serving. Run ortserve list for the reason.

  - interval: 1m
    input_series:
      - {series: 'ortserve_model_requests_in_flight{job="j",instance="bad",model_name="m"}', values: 3x30}
      - {series: 'ortserve_batch_size_count{job="j",instance="bad",model_name="m"}', values: 7x30}
      - {series: 'ortserve_model_request_duration_seconds_count{job="j",instance="bad",model_name="m"}', values: 2x30}
      - {series: 'ortserve_model_requests_in_flight{job="j",instance="long-text",model_name="m"}', values: 1x30}
      - {series: 'ortserve_batch_size_count{job="j",instance="long-text",model_name="m"}', values: 0+600x30}
      - {series: 'ortserve_model_request_duration_seconds_count{job="j",instance="long-text",model_name="m"}', values: 2x30}
      - {series: 'ortserve_model_requests_in_flight{job="j",instance="one-token-each",model_name="m"}', values: 3x30}
      - {series: 'ortserve_batch_size_count{job="j",instance="one-token-each",model_name="m"}', values: 0x30}
      - {series: 'ortserve_model_request_duration_seconds_count{job="j",instance="one-token-each",model_name="m"}', values: 0+60x30}
      - {series: 'ortserve_model_requests_in_flight{job="j",instance="idle",model_name="m"}', values: 0x30}
      - {series: 'ortserve_batch_size_count{job="j",instance="idle",model_name="m"}', values: 7x30}
      - {series: 'ortserve_model_request_duration_seconds_count{job="j",instance="idle",model_name="m"}', values: 2x30}
    alert_rule_test:
      - {alertname: OrtserveModelStalled, eval_time: 3m, exp_alerts: []}
      - alertname: OrtserveModelStalled
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: critical, job: j, instance: bad, model_name: m}
            exp_annotations:
              summary: m on bad has calls, and makes no progress.
              description: No run or call has succeeded for ten minutes. Read the log, and restart the replica.

  - interval: 1m
    input_series:
      - {series: 'ortserve_model_requests_total{job="j",instance="bad",model_name="m"}', values: 0+600x30}
      - {series: 'ortserve_model_errors_total{job="j",instance="bad",model_name="m",kind="internal"}', values: 0+30x30}
      - {series: 'ortserve_model_errors_total{job="j",instance="bad",model_name="m",kind="timed_out"}', values: 0+30x30}
      - {series: 'ortserve_model_requests_total{job="j",instance="bad-callers",model_name="m"}', values: 0+600x30}
      - {series: 'ortserve_model_errors_total{job="j",instance="bad-callers",model_name="m",kind="invalid"}', values: 0+300x30}
      - {series: 'ortserve_model_errors_total{job="j",instance="bad-callers",model_name="m",kind="internal"}', values: 0+1x30}
      - {series: 'ortserve_model_requests_total{job="j",instance="idle",model_name="m"}', values: 5x30}
      - {series: 'ortserve_model_errors_total{job="j",instance="idle",model_name="m",kind="internal"}', values: 5x30}
    alert_rule_test:
      - {alertname: OrtserveServerErrors, eval_time: 5m, exp_alerts: []}
      - alertname: OrtserveServerErrors
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: critical, job: j, instance: bad, model_name: m}
            exp_annotations:
              summary: m on bad fails 10% of its calls.
              description: These are faults and timeouts, and not invalid requests. The log has each cause.

  - interval: 1m
    input_series:
      - {series: 'ortserve_model_requests_total{job="j",instance="bad",model_name="m"}', values: 0+600x30}
      - {series: 'ortserve_model_errors_total{job="j",instance="bad",model_name="m",kind="overloaded"}', values: 0+150x30}
      - {series: 'ortserve_model_requests_total{job="j",instance="busy",model_name="m"}', values: 0+600x30}
      - {series: 'ortserve_model_errors_total{job="j",instance="busy",model_name="m",kind="overloaded"}', values: 0+6x30}
      - {series: 'ortserve_model_errors_total{job="j",instance="busy",model_name="m",kind="canceled"}', values: 0+300x30}
    alert_rule_test:
      - {alertname: OrtserveOverloaded, eval_time: 5m, exp_alerts: []}
      - alertname: OrtserveOverloaded
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, job: j, instance: bad, model_name: m}
            exp_annotations:
              summary: m on bad is too busy for 25% of its calls.
              description: Add replicas, since a longer queue only makes callers wait longer.

  - interval: 1m
    input_series:
      - {series: 'ortserve_queue_duration_seconds_sum{job="j",instance="bad",model_name="m"}', values: 0+480x30}
      - {series: 'ortserve_queue_duration_seconds_count{job="j",instance="bad",model_name="m"}', values: 0+60x30}
      - {series: 'ortserve_queue_duration_seconds_sum{job="j",instance="busy",model_name="m"}', values: 0+480x30}
      - {series: 'ortserve_queue_duration_seconds_count{job="j",instance="busy",model_name="m"}', values: 0+6000x30}
      - {series: 'ortserve_queue_duration_seconds_sum{job="j",instance="idle",model_name="m"}', values: 480x30}
      - {series: 'ortserve_queue_duration_seconds_count{job="j",instance="idle",model_name="m"}', values: 1x30}
    alert_rule_test:
      - {alertname: OrtserveLongQueue, eval_time: 10m, exp_alerts: []}
      - alertname: OrtserveLongQueue
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, job: j, instance: bad, model_name: m}
            exp_annotations:
              summary: Work for m on bad waits 8s on average.
              description: Add replicas.

  - interval: 1m
    input_series:
      - {series: 'vllm:time_to_first_token_seconds_bucket{job="j",instance="bad",model_name="m",le="10"}', values: 0+80x30}
      - {series: 'vllm:time_to_first_token_seconds_bucket{job="j",instance="bad",model_name="m",le="20"}', values: 0+100x30}
      - {series: 'vllm:time_to_first_token_seconds_bucket{job="j",instance="bad",model_name="m",le="+Inf"}', values: 0+100x30}
      - {series: 'vllm:time_to_first_token_seconds_bucket{job="j",instance="quick",model_name="m",le="10"}', values: 0+99x30}
      - {series: 'vllm:time_to_first_token_seconds_bucket{job="j",instance="quick",model_name="m",le="20"}', values: 0+100x30}
      - {series: 'vllm:time_to_first_token_seconds_bucket{job="j",instance="quick",model_name="m",le="+Inf"}', values: 0+100x30}
      - {series: 'vllm:time_to_first_token_seconds_bucket{job="j",instance="vllm",model_name="m",le="10"}', values: 0+80x30}
      - {series: 'vllm:time_to_first_token_seconds_bucket{job="j",instance="vllm",model_name="m",le="20"}', values: 0+100x30}
      - {series: 'vllm:time_to_first_token_seconds_bucket{job="j",instance="vllm",model_name="m",le="+Inf"}', values: 0+100x30}
      - {series: 'ortserve_build_info{job="j",instance="bad"}', values: 1x30}
      - {series: 'ortserve_build_info{job="j",instance="quick"}', values: 1x30}
    alert_rule_test:
      - {alertname: OrtserveSlowFirstToken, eval_time: 10m, exp_alerts: []}
      - alertname: OrtserveSlowFirstToken
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, job: j, instance: bad, model_name: m}
            exp_annotations:
              summary: One in twenty texts from m on bad takes over ten seconds to begin.
              description: If the queue is long, add replicas. If it is not, the prompts are long for this hardware.

  - interval: 1m
    input_series:
      - {series: 'vllm:num_preemptions_total{job="j",instance="bad",model_name="m"}', values: 0+2x30}
      - {series: 'vllm:num_preemptions_total{job="j",instance="one-burst",model_name="m"}', values: 0x17 40x12}
      - {series: 'vllm:num_preemptions_total{job="j",instance="vllm",model_name="m"}', values: 0+2x30}
      - {series: 'ortserve_build_info{job="j",instance="bad"}', values: 1x30}
      - {series: 'ortserve_build_info{job="j",instance="one-burst"}', values: 1x30}
    alert_rule_test:
      - {alertname: OrtserveKVCacheFull, eval_time: 10m, exp_alerts: []}
      - alertname: OrtserveKVCacheFull
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, job: j, instance: bad, model_name: m}
            exp_annotations:
              summary: m on bad keeps putting sequences back in the queue for lack of memory.
              description: Raise --max-memory or --max-device-memory, or lower --max-sequences.

  - interval: 1m
    input_series:
      - {series: 'ortserve_fast_path_enabled{job="j",instance="bad",model_name="m",path="cuda_graphs"}', values: 1x9 0x20}
      - {series: 'ortserve_fast_path_enabled{job="j",instance="bad",model_name="m",path="device_picks"}', values: 1x30}
    alert_rule_test:
      - {alertname: OrtserveFastPathOff, eval_time: 8m, exp_alerts: []}
      - alertname: OrtserveFastPathOff
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, job: j, instance: bad, model_name: m, path: cuda_graphs}
            exp_annotations:
              summary: m on bad runs on CUDA without cuda_graphs.
              description: It still answers, but more slowly. Unless you turned the path off, the log has the cause.

  - interval: 1m
    input_series:
      - {series: 'ortserve_log_lines_dropped_total{job="j",instance="bad"}', values: 0x14 9x15}
      - {series: 'ortserve_log_lines_dropped_total{job="j",instance="long-ago"}', values: 0 9x29}
    alert_rule_test:
      - {alertname: OrtserveLogLinesDropped, eval_time: 0m, exp_alerts: []}
      - alertname: OrtserveLogLinesDropped
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: info, job: j, instance: bad}
            exp_annotations:
              summary: bad has dropped lines of its log.
              description: Whatever reads its standard error is too slow, or has gone.
