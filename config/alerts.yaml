# Prometheus alerting rules. List this file under `rule_files`, and name the scrape job `margay`.
# docs/operations.md says what to do about each symptom.
groups:
  - name: margay
    rules:
      - alert: MargayDown
        expr: up{job="margay"} == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer scrapes"

      - alert: MargayRestarting
        expr: resets(margay_uptime_seconds[15m]) >= 3
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps restarting"

      - alert: MargayLcoreStuck
        expr: rate(margay_lcore_seconds_total[2m]) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The loop of queue {{ $labels.queue }} on {{ $labels.instance }} has stopped turning"

      - alert: MargayServiceHasNoWorker
        expr: margay_workers_up == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.service }} on {{ $labels.instance }} has no worker up"

      - alert: MargayServiceFailing
        expr: increase(margay_service_faults_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.service }} has crashed or hung on host {{ $labels.host }}"

      - alert: MargayReloadFailed
        expr: increase(margay_config_reloads_total{result="failed"}[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} or one of its hosts refused a reload, and runs on as it was"

      - alert: MargayLinkDown
        expr: margay_link_up == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot reach host {{ $labels.host }}"

      # What a client brings on itself is left out, so that no stranger can raise it with a bad datagram.
      # Missed deadlines have an alert of their own.
      - alert: MargayDroppingRequests
        expr: >-
          rate(margay_dropped_total{reason!~"bad_request|too_large|not_a_request|not_allowed|client_gone|rate_limited|deadline_passed"}[5m])
          / ignoring (reason) group_left rate(margay_requests_total[5m]) > 0.01
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.service }} on {{ $labels.instance }} drops over 1% as {{ $labels.reason }}"

      - alert: MargayPortLosingFrames
        # Only DPDK has the second.
        expr: >-
          rate(margay_port_missed_total[5m]) + rate(margay_port_no_mbuf_total[5m]) > 1
          or rate(margay_port_missed_total[5m]) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The port of {{ $labels.instance }} loses frames before an lcore takes them"

      - alert: MargayLogNotRead
        expr: increase(margay_log_lines_dropped_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} drops log lines, because nothing takes them from its standard error"

      # A busy lcore makes up for it with larger batches, so this is an early sign and no more.
      - alert: MargayLcoreBusy
        expr: rate(margay_lcore_busy_seconds_total[5m]) / rate(margay_lcore_seconds_total[5m]) > 0.9
        for: 15m
        labels: {severity: info}
        annotations:
          summary: "The lcore of queue {{ $labels.queue }} on {{ $labels.instance }} is over 90% busy"

      # The gauge has already waited for the service's `timeout`.
      - alert: MargayServiceStalled
        expr: margay_service_stalled == 1
        labels: {severity: critical}
        annotations:
          summary: "The workers of {{ $labels.service }} on {{ $labels.instance }} make no progress"

      - alert: MargayWorkersOverdue
        expr: margay_host_overdue_workers > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "Workers of {{ $labels.service }} on host {{ $labels.host }} hold requests that have timed out"

      # With `dispatch: flow` no host is set aside, so this also compares their times. A GPU takes about as long over
      # any batch and a CPU over any request, so a host must be slower by both.
      - alert: MargayHostSlow
        expr: >-
          avg_over_time(margay_host_set_aside[5m]) > 0.5
          or
          rate(margay_host_service_seconds_total[5m]) / rate(margay_host_requests_total[5m])
          / ignoring (host) group_left min without (host)
          (rate(margay_host_service_seconds_total[5m]) / rate(margay_host_requests_total[5m])) > 3
          and
          rate(margay_host_service_seconds_total[5m]) / rate(margay_host_batches_total[5m])
          / ignoring (host) group_left min without (host)
          (rate(margay_host_service_seconds_total[5m]) / rate(margay_host_batches_total[5m])) > 3
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Host {{ $labels.host }} serves {{ $labels.service }} far more slowly than another host"

      - alert: MargayLinkFlapping
        expr: increase(margay_link_reconnections_total[10m]) > 3
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps losing host {{ $labels.host }} and finding it again"

      - alert: MargayLosingFragments
        expr: >-
          rate(margay_other_frames_total{kind="fragment"}[2m]) > 10
          or rate(margay_linux_reassembly_failures_total[2m]) > 10
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} gets IP fragments that make no whole datagram"

      - alert: MargayLcorePaused
        expr: margay_lcore_longest_pause_seconds > 0.1
        labels: {severity: warning}
        annotations:
          summary: "The loop of queue {{ $labels.queue }} on {{ $labels.instance }} stood still for {{ $value | humanizeDuration }}"

      # One large client is no fault while every request is served.
      - alert: MargayHeavySender
        expr: >-
          margay_heaviest_sender_share > 0.5
          and
          sum without (reason) (rate(margay_dropped_total{reason=~"busy|timed_out|deadline_passed"}[5m]))
          / rate(margay_requests_total[5m]) > 0.01
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.service }} on {{ $labels.instance }} is overloaded, mostly by one address; see `margay top --senders`"

      - alert: MargayMissingDeadlines
        expr: >-
          rate(margay_dropped_total{reason="deadline_passed"}[5m])
          / ignoring (reason) rate(margay_requests_total[5m]) > 0.01
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.service }} on {{ $labels.instance }} refuses over 1% for their deadlines"

      # It compares the hosts of all DPUs, and leaves time for a rolling change.
      - alert: MargayDigestsDiffer
        expr: >-
          count by (job, namespace, service)
          (count by (job, namespace, service, digest) (margay_service_info)) > 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The hosts of {{ $labels.service }} serve different models, weights or kernels"

      - alert: MargayPeerDown
        expr: margay_peer_up == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.service }} on {{ $labels.instance }} cannot reach its peer {{ $labels.peer }}"

      # These two limits are loose. Set them to what your clients need.
      - alert: MargayLongInQueue
        expr: histogram_quantile(0.99, rate(margay_queued_seconds_bucket[5m])) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Over 1% of the requests to {{ $labels.service }} on {{ $labels.instance }} queue for over 100 ms"

      - alert: MargayLongAtHost
        expr: histogram_quantile(0.99, rate(margay_at_host_seconds_bucket[5m])) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Over 1% of the requests to {{ $labels.service }} on {{ $labels.instance }} spend over 1 s at a host"
