# Prometheus alert rules for ortserve. They fit any job name, and the thresholds are a start.
# After a change, run: promtool test rules alerts_test.yaml
groups:
  - name: ortserve
    rules:
      - alert: OrtserveDown
        expr: up == 0 and on (job, instance) last_over_time(ortserve_build_info[1d])
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} does not answer scrapes."
          description: Check that the process runs, and that it was not killed for memory.

      - alert: OrtserveModelLoadFailing
        expr: ortserve_model_load_failing == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.model_name }} failed to load on {{ $labels.instance }}."
          description: An earlier version may still be serving. Run ortserve list for the reason.

      - alert: OrtserveModelStalled
        expr: |
          min_over_time(ortserve_model_requests_in_flight[5m]) > 0
            unless increase(ortserve_batch_size_count[5m]) > 0
            unless increase(ortserve_model_request_duration_seconds_count[5m]) > 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.model_name }} on {{ $labels.instance }} has calls, and makes no progress."
          description: No run or call has succeeded for ten minutes. Read the log, and restart the replica.

      - alert: OrtserveServerErrors
        expr: |
          sum without (kind) (rate(ortserve_model_errors_total{kind=~"internal|timed_out"}[5m]))
            / rate(ortserve_model_requests_total[5m]) > 0.01
        for: 10m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.model_name }} on {{ $labels.instance }} fails {{ $value | humanizePercentage }} of its calls."
          description: These are faults and timeouts, and not invalid requests. The log has each cause.

      - alert: OrtserveOverloaded
        expr: |
          sum without (kind) (rate(ortserve_model_errors_total{kind="overloaded"}[5m]))
            / rate(ortserve_model_requests_total[5m]) > 0.05
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.model_name }} on {{ $labels.instance }} is too busy for {{ $value | humanizePercentage }} of its calls."
          description: Add replicas, since a longer queue only makes callers wait longer.

      - alert: OrtserveLongQueue
        expr: rate(ortserve_queue_duration_seconds_sum[5m]) / rate(ortserve_queue_duration_seconds_count[5m]) > 5
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "Work for {{ $labels.model_name }} on {{ $labels.instance }} waits {{ $value | humanizeDuration }} on average."
          description: Add replicas.

      # The last line of the next two rules leaves out servers that really are vLLM.
      - alert: OrtserveSlowFirstToken
        expr: |
          histogram_quantile(0.95, rate(vllm:time_to_first_token_seconds_bucket[5m])) > 10
            and on (job, instance) ortserve_build_info
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "One in twenty texts from {{ $labels.model_name }} on {{ $labels.instance }} takes over ten seconds to begin."
          description: If the queue is long, add replicas. If it is not, the prompts are long for this hardware.

      - alert: OrtserveKVCacheFull
        expr: |
          rate(vllm:num_preemptions_total[5m]) > 0
            and on (job, instance) ortserve_build_info
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.model_name }} on {{ $labels.instance }} keeps putting sequences back in the queue for lack of memory."
          description: Raise --max-memory or --max-device-memory, or lower --max-sequences.

      # For a path that you turn off with --no-fast-paths, add {path!="NAME"}.
      - alert: OrtserveFastPathOff
        expr: ortserve_fast_path_enabled == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.model_name }} on {{ $labels.instance }} runs on CUDA without {{ $labels.path }}."
          description: It still answers, but more slowly. Unless you turned the path off, the log has the cause.

      - alert: OrtserveLogLinesDropped
        expr: increase(ortserve_log_lines_dropped_total[10m]) > 0
        labels:
          severity: info
        annotations:
          summary: "{{ $labels.instance }} has dropped lines of its log."
          description: Whatever reads its standard error is too slow, or has gone.
