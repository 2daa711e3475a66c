# For `promtool test rules`. Instance `ill` has every symptom, and `well` comes close to each.
rule_files: [../../config/alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="margay", instance="ill"}', values: 0+0x20}
      - {series: 'up{job="margay", instance="well"}', values: 1+0x19 0}
      - {series: 'up{job="other", instance="well"}', values: 0+0x20}
      - {series: 'margay_uptime_seconds{instance="ill"}', values: 0+60x14 5 65 5 65 5 65}
      - {series: 'margay_uptime_seconds{instance="well"}', values: 0+60x14 5+60x5}
      - {series: 'margay_workers_up{instance="ill", service="s"}', values: 0+0x20}
      - {series: 'margay_workers_up{instance="well", service="s"}', values: 1+0x19 0}
      - {series: 'margay_link_up{instance="ill", host="h"}', values: 0+0x20}
      - {series: 'margay_link_up{instance="well", host="h"}', values: 1+0x18 0 0}
      - {series: 'margay_requests_total{instance="ill", service="s"}', values: 0+1000x20}
      - {series: 'margay_requests_total{instance="well", service="s"}', values: 0+1000x20}
      - {series: 'margay_requests_total{instance="well", service="idle"}', values: 0+0x20}
      - {series: 'margay_dropped_total{instance="ill", service="s", reason="busy"}', values: 0+11x20}
      - {series: 'margay_dropped_total{instance="well", service="s", reason="busy"}', values: 0+9x20}
      - {series: 'margay_dropped_total{instance="well", service="s", reason="bad_request"}', values: 0+500x20}
      - {series: 'margay_dropped_total{instance="well", service="idle", reason="busy"}', values: 0+0x20}
      - {series: 'margay_port_missed_total{instance="ill"}', values: 0+40x20}
      - {series: 'margay_port_no_mbuf_total{instance="ill"}', values: 0+40x20}
      - {series: 'margay_port_missed_total{instance="well"}', values: 0+0x16 9000+0x3}
      - {series: 'margay_port_no_mbuf_total{instance="well"}', values: 0+0x20}
      - {series: 'margay_lcore_seconds_total{instance="ill", queue="0"}', values: 9+0x20}
      - {series: 'margay_lcore_seconds_total{instance="ill", queue="1"}', values: 0+60x20}
      - {series: 'margay_lcore_busy_seconds_total{instance="ill", queue="1"}', values: 0+55x20}
      - {series: 'margay_lcore_seconds_total{instance="well", queue="0"}', values: 0+60x20}
      - {series: 'margay_lcore_busy_seconds_total{instance="well", queue="0"}', values: 0+53x20}
      - {series: 'margay_log_lines_dropped_total{instance="ill"}', values: 0+0x10 3+0x9}
      - {series: 'margay_log_lines_dropped_total{instance="well"}', values: 0 3+0x19}
      - {series: 'margay_service_faults_total{instance="ill", service="s", host="h"}', values: 0+0x10 1+0x9}
      - {series: 'margay_service_faults_total{instance="well", service="s", host="h"}', values: 0 1+0x19}
      - {series: 'margay_config_reloads_total{instance="ill", result="failed"}', values: 0+0x10 1+0x9}
      - {series: 'margay_config_reloads_total{instance="well", result="ok"}', values: 0+1x20}
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="MargayDown", instance="ill"}', value: 1}
          - {labels: '{alertname="MargayRestarting", instance="ill"}', value: 1}
          - {labels: '{alertname="MargayLcoreStuck", instance="ill"}', value: 1}
          - {labels: '{alertname="MargayServiceHasNoWorker", instance="ill"}', value: 1}
          - {labels: '{alertname="MargayServiceFailing", instance="ill"}', value: 1}
          - {labels: '{alertname="MargayReloadFailed", instance="ill"}', value: 1}
          - {labels: '{alertname="MargayLinkDown", instance="ill"}', value: 1}
          - {labels: '{alertname="MargayDroppingRequests", instance="ill"}', value: 1}
          - {labels: '{alertname="MargayPortLosingFrames", instance="ill"}', value: 1}
          - {labels: '{alertname="MargayLcoreBusy", instance="ill"}', value: 1}
          - {labels: '{alertname="MargayLogNotRead", instance="ill"}', value: 1}
    alert_rule_test:
      - eval_time: 20m
        alertname: MargayDroppingRequests
        exp_alerts:
          - exp_labels: {severity: warning, instance: ill, service: s, reason: busy}
            exp_annotations: {summary: s on ill drops over 1% as busy}

  # Hung workers. On `well` one is overdue for a moment.
  - interval: 1m
    input_series:
      - {series: 'margay_service_stalled{instance="ill", service="s"}', values: 0+0x19 1}
      - {series: 'margay_service_stalled{instance="well", service="s"}', values: 0+0x20}
      - {series: 'margay_host_overdue_workers{instance="ill", service="s", host="h"}', values: 0+0x17 2+0x2}
      - {series: 'margay_host_overdue_workers{instance="well", service="s", host="h"}', values: 0+0x19 1}
    promql_expr_test:
      - expr: count by (alertname, instance, service, host) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="MargayServiceStalled", instance="ill", service="s"}', value: 1}
          - {labels: '{alertname="MargayWorkersOverdue", instance="ill", service="s", host="h"}', value: 1}

  # A slow host, set aside or not. On `well` the hosts differ by less, or only in their batches, or one is idle.
  - interval: 1m
    input_series:
      - {series: 'margay_host_set_aside{instance="ill", service="s", host="aside"}', values: 1+0x20}
      - {series: 'margay_host_set_aside{instance="well", service="s", host="quick"}', values: 0+0x9 1 0+0x9}
      - {series: 'margay_host_service_seconds_total{instance="ill", service="s", host="quick"}', values: 0+1x20}
      - {series: 'margay_host_requests_total{instance="ill", service="s", host="quick"}', values: 0+1000x20}
      - {series: 'margay_host_batches_total{instance="ill", service="s", host="quick"}', values: 0+100x20}
      - {series: 'margay_host_service_seconds_total{instance="ill", service="s", host="slow"}', values: 0+4x20}
      - {series: 'margay_host_requests_total{instance="ill", service="s", host="slow"}', values: 0+1000x20}
      - {series: 'margay_host_batches_total{instance="ill", service="s", host="slow"}', values: 0+100x20}
      - {series: 'margay_host_service_seconds_total{instance="ill", service="s", host="idle"}', values: 0+0x20}
      - {series: 'margay_host_requests_total{instance="ill", service="s", host="idle"}', values: 0+0x20}
      - {series: 'margay_host_batches_total{instance="ill", service="s", host="idle"}', values: 0+0x20}
      - {series: 'margay_host_service_seconds_total{instance="well", service="s", host="quick"}', values: 0+1x20}
      - {series: 'margay_host_requests_total{instance="well", service="s", host="quick"}', values: 0+1000x20}
      - {series: 'margay_host_batches_total{instance="well", service="s", host="quick"}', values: 0+100x20}
      - {series: 'margay_host_service_seconds_total{instance="well", service="s", host="slower"}', values: 0+2.9x20}
      - {series: 'margay_host_requests_total{instance="well", service="s", host="slower"}', values: 0+1000x20}
      - {series: 'margay_host_batches_total{instance="well", service="s", host="slower"}', values: 0+100x20}
      - {series: 'margay_host_service_seconds_total{instance="well", service="s", host="small-batches"}', values: 0+1x20}
      - {series: 'margay_host_requests_total{instance="well", service="s", host="small-batches"}', values: 0+100x20}
      - {series: 'margay_host_batches_total{instance="well", service="s", host="small-batches"}', values: 0+100x20}
      - {series: 'margay_host_service_seconds_total{instance="well", service="s", host="large-batches"}', values: 0+1x20}
      - {series: 'margay_host_requests_total{instance="well", service="s", host="large-batches"}', values: 0+1000x20}
      - {series: 'margay_host_batches_total{instance="well", service="s", host="large-batches"}', values: 0+10x20}
      - {series: 'margay_host_service_seconds_total{instance="well", service="s", host="idle"}', values: 0+0x20}
      - {series: 'margay_host_requests_total{instance="well", service="s", host="idle"}', values: 0+0x20}
      - {series: 'margay_host_batches_total{instance="well", service="s", host="idle"}', values: 0+0x20}
    promql_expr_test:
      - expr: count by (alertname, instance, service, host) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="MargayHostSlow", instance="ill", service="s", host="aside"}', value: 1}
          - {labels: '{alertname="MargayHostSlow", instance="ill", service="s", host="slow"}', value: 1}

  # A link that is down 10 s in every 30 is never down for long. On `well` the host was restarted twice.
  - interval: 10s
    input_series:
      - {series: 'margay_link_up{instance="ill", host="h"}', values: 1+0x102 0 1 1 0 1 1 0 1 1 0 1 1 0 1 1 0 1 1}
      - {series: 'margay_link_reconnections_total{instance="ill", host="h"}', values: 0+0x102 1 1 1 2 2 2 3 3 3 4 4 4 5 5 5 6 6 6}
      - {series: 'margay_link_reconnections_total{instance="well", host="h"}', values: 7+0x100 8+0x9 9+0x9}
    promql_expr_test:
      - expr: count by (alertname, instance, service, host) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="MargayLinkFlapping", instance="ill", host="h"}', value: 1}

  # 10,000 lost fragments a second. `well` loses 9, and is pinged a lot.
  - interval: 1m
    input_series:
      - {series: 'margay_other_frames_total{instance="ill", kind="fragment"}', values: 0+600000x20}
      - {series: 'margay_other_frames_total{instance="well", kind="fragment"}', values: 0+540x20}
      - {series: 'margay_other_frames_total{instance="well", kind="ping"}', values: 0+600000x20}
    promql_expr_test:
      - expr: count by (alertname, instance, service, host) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="MargayLosingFragments", instance="ill"}', value: 1}

  # The linux stack has other series for lost fragments and frames.
  - interval: 1m
    input_series:
      - {series: 'margay_linux_reassembly_failures_total{instance="ill"}', values: 0+600000x20}
      - {series: 'margay_linux_reassembly_failures_total{instance="well"}', values: 0+540x20}
      - {series: 'margay_port_missed_total{instance="ill"}', values: 0+600000x20}
      - {series: 'margay_port_missed_total{instance="well"}', values: 0+50x20}
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="MargayLosingFragments", instance="ill"}', value: 1}
          - {labels: '{alertname="MargayPortLosingFrames", instance="ill"}', value: 1}

  # A paused lcore.
  - interval: 1m
    input_series:
      - {series: 'margay_lcore_longest_pause_seconds{instance="ill", queue="0"}', values: 0.001+0x19 0.5}
      - {series: 'margay_lcore_longest_pause_seconds{instance="well", queue="0"}', values: 0.5+0x17 0.09+0x2}
    promql_expr_test:
      - expr: count by (alertname, instance, service, host) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="MargayLcorePaused", instance="ill"}', value: 1}
    alert_rule_test:
      - eval_time: 20m
        alertname: MargayLcorePaused
        exp_alerts:
          - exp_labels: {severity: warning, instance: ill, queue: 0}
            exp_annotations: {summary: The loop of queue 0 on ill stood still for 500ms}

  # One heavy sender. On `well` it is curbed or does no harm, and `crowded` has many light ones.
  - interval: 1m
    input_series:
      - {series: 'margay_heaviest_sender_share{instance="ill", service="s"}', values: 0.9+0x20}
      - {series: 'margay_requests_total{instance="ill", service="s"}', values: 0+1000x20}
      - {series: 'margay_dropped_total{instance="ill", service="s", reason="busy"}', values: 0+200x20}
      - {series: 'margay_heaviest_sender_share{instance="well", service="curbed"}', values: 0.9+0x20}
      - {series: 'margay_requests_total{instance="well", service="curbed"}', values: 0+1000x20}
      - {series: 'margay_dropped_total{instance="well", service="curbed", reason="rate_limited"}', values: 0+800x20}
      - {series: 'margay_heaviest_sender_share{instance="well", service="alone"}', values: 1+0x20}
      - {series: 'margay_requests_total{instance="well", service="alone"}', values: 0+1000x20}
      - {series: 'margay_dropped_total{instance="well", service="alone", reason="busy"}', values: 0+0x20}
      - {series: 'margay_heaviest_sender_share{instance="crowded", service="s"}', values: 0.4+0x20}
      - {series: 'margay_requests_total{instance="crowded", service="s"}', values: 0+1000x20}
      - {series: 'margay_dropped_total{instance="crowded", service="s", reason="busy"}', values: 0+200x20}
    promql_expr_test:
      - expr: count by (alertname, instance, service, host) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="MargayHeavySender", instance="ill", service="s"}', value: 1}
          - {labels: '{alertname="MargayDroppingRequests", instance="ill", service="s"}', value: 1}
          - {labels: '{alertname="MargayDroppingRequests", instance="crowded", service="s"}', value: 1}

  # Missed deadlines raise their own alert, and no other.
  - interval: 1m
    input_series:
      - {series: 'margay_requests_total{instance="ill", service="s"}', values: 0+1000x20}
      - {series: 'margay_dropped_total{instance="ill", service="s", reason="deadline_passed"}', values: 0+11x20}
      - {series: 'margay_requests_total{instance="well", service="s"}', values: 0+1000x20}
      - {series: 'margay_dropped_total{instance="well", service="s", reason="deadline_passed"}', values: 0+9x20}
    promql_expr_test:
      - expr: count by (alertname, instance, service, host) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="MargayMissingDeadlines", instance="ill", service="s"}', value: 1}

  # Hosts that serve different digests, even behind different DPUs. `rolling` is being changed.
  - interval: 1m
    input_series:
      - {series: 'margay_service_info{instance="a", service="mixed", host="g", backend="cpu", digest="1"}', values: 1+0x20}
      - {series: 'margay_service_info{instance="b", service="mixed", host="h", backend="cpu", digest="2"}', values: 1+0x20}
      - {series: 'margay_service_info{instance="a", service="alike", host="g", backend="cpu", digest="1"}', values: 1+0x20}
      - {series: 'margay_service_info{instance="a", service="alike", host="h", backend="cuda", digest="1"}', values: 1+0x20}
      - {series: 'margay_service_info{instance="a", service="rolling", host="g", backend="cpu", digest="1"}', values: 1+0x20}
      - {series: 'margay_service_info{instance="a", service="rolling", host="h", backend="cpu", digest="2"}', values: _x10 1+0x10}
    promql_expr_test:
      - expr: count by (alertname, instance, service, host) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="MargayDigestsDiffer", service="mixed"}', value: 1}

  # A peer that is down.
  - interval: 1m
    input_series:
      - {series: 'margay_peer_up{instance="ill", service="s", peer="p"}', values: 1+0x16 0+0x3}
      - {series: 'margay_peer_up{instance="well", service="s", peer="p"}', values: 1+0x18 0 0}
    promql_expr_test:
      - expr: count by (alertname, instance, service, host) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="MargayPeerDown", instance="ill", service="s"}', value: 1}

  # Latency. 2% of the requests are slow on `ill`, and 0.5% on `well`.
  - interval: 1m
    input_series:
      - {series: 'margay_queued_seconds_bucket{instance="ill", service="s", le="0.098304"}', values: 0+980x20}
      - {series: 'margay_queued_seconds_bucket{instance="ill", service="s", le="0.131072"}', values: 0+1000x20}
      - {series: 'margay_queued_seconds_bucket{instance="ill", service="s", le="+Inf"}', values: 0+1000x20}
      - {series: 'margay_queued_seconds_bucket{instance="well", service="s", le="0.098304"}', values: 0+995x20}
      - {series: 'margay_queued_seconds_bucket{instance="well", service="s", le="0.131072"}', values: 0+1000x20}
      - {series: 'margay_queued_seconds_bucket{instance="well", service="s", le="+Inf"}', values: 0+1000x20}
      - {series: 'margay_at_host_seconds_bucket{instance="ill", service="s", le="1.048576"}', values: 0+980x20}
      - {series: 'margay_at_host_seconds_bucket{instance="ill", service="s", le="1.572864"}', values: 0+1000x20}
      - {series: 'margay_at_host_seconds_bucket{instance="ill", service="s", le="+Inf"}', values: 0+1000x20}
      - {series: 'margay_at_host_seconds_bucket{instance="well", service="s", le="0.786432"}', values: 0+995x20}
      - {series: 'margay_at_host_seconds_bucket{instance="well", service="s", le="1.572864"}', values: 0+1000x20}
      - {series: 'margay_at_host_seconds_bucket{instance="well", service="s", le="+Inf"}', values: 0+1000x20}
    promql_expr_test:
      - expr: count by (alertname, instance, service, host) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="MargayLongInQueue", instance="ill", service="s"}', value: 1}
          - {labels: '{alertname="MargayLongAtHost", instance="ill", service="s"}', value: 1}
