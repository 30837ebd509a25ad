# Cases for `promtool test rules`. There is one sample a minute, and the clock starts at 0.
rule_files: [rules.yaml]
evaluation_interval: 1m
tests:
  - name: one pod down is not an outage, and none up is
    interval: 1m
    input_series:
      - series: up{job="otolith", pod="a"}
        values: 1x10 0x30
      - series: up{job="otolith", pod="b"}
        values: 1x20 stale
    alert_rule_test:
      - {alertname: OtolithDown, eval_time: 20m, exp_alerts: []}
      - alertname: OtolithDown
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: Prometheus can scrape no Otolith pod.

  - name: 2% of slow replies is slow, and 0.5% is not
    interval: 1m
    input_series:
      - series: otolith_short_reply_seconds_bucket{model="slow", le="0.1"}
        values: 0+980x20
      - series: otolith_short_reply_seconds_bucket{model="slow", le="0.25"}
        values: 0+1000x20
      - series: otolith_short_reply_seconds_bucket{model="slow", le="+Inf"}
        values: 0+1000x20
      - series: otolith_short_reply_seconds_bucket{model="fast", le="0.1"}
        values: 0+995x20
      - series: otolith_short_reply_seconds_bucket{model="fast", le="0.25"}
        values: 0+1000x20
      - series: otolith_short_reply_seconds_bucket{model="fast", le="+Inf"}
        values: 0+1000x20
    alert_rule_test:
      - {alertname: OtolithSlow, eval_time: 5m, exp_alerts: []}
      - alertname: OtolithSlow
        eval_time: 20m
        exp_alerts:
          - exp_labels: {model: slow, severity: warning}
            exp_annotations:
              summary: Over 1% of short requests for slow take more than 100 ms.

  - name: probes do not dilute server errors
    interval: 1m
    input_series:
      - series: otolith_requests_total{route="/v1/classify", status="200"}
        values: 0+1000x40
      - series: otolith_requests_total{route="/livez", status="200"}
        values: 0+100000x40
      - series: otolith_requests_total{route="/v1/classify", status="500"}
        values: 0+5x20 120+20x20
    alert_rule_test:
      - {alertname: OtolithServerErrors, eval_time: 20m, exp_alerts: []}
      - alertname: OtolithServerErrors
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: Over 1% of requests fail with a 5xx status.
      - {alertname: OtolithOverloaded, eval_time: 35m, exp_alerts: []}

  - name: 429 is overload, and is not the clients' fault
    interval: 1m
    input_series:
      - series: otolith_requests_total{route="/v1/classify", status="200"}
        values: 0+1000x50
      - series: otolith_requests_total{route="/v1/classify", status="429"}
        values: 0+5x20 600+500x30
    alert_rule_test:
      - {alertname: OtolithOverloaded, eval_time: 20m, exp_alerts: []}
      - alertname: OtolithOverloaded
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: Over 1% of requests are turned away with 429.
      - {alertname: OtolithBadRequests, eval_time: 50m, exp_alerts: []}
      - {alertname: OtolithServerErrors, eval_time: 50m, exp_alerts: []}

  - name: many refused tokens are bad requests
    interval: 1m
    input_series:
      - series: otolith_requests_total{route="/v1/classify", status="200"}
        values: 0+1000x50
      - series: otolith_requests_total{route="/v1/classify", status="401"}
        values: 0+50x20 1200+200x30
    alert_rule_test:
      - {alertname: OtolithBadRequests, eval_time: 20m, exp_alerts: []}
      - alertname: OtolithBadRequests
        eval_time: 45m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: Over 10% of requests are refused for their token, parameters or audio.

  - name: the first fault and a later one each alert for a while
    interval: 1m
    input_series:
      - series: otolith_errors_total{cause="internal"}
        values: _x10 1x40 2x30
      - series: otolith_errors_total{cause="not_audio"}
        values: 0+1x80
    alert_rule_test:
      - {alertname: OtolithFault, eval_time: 5m, exp_alerts: []}
      - alertname: OtolithFault
        eval_time: 12m
        exp_alerts:
          - exp_labels: {cause: internal, severity: warning}
            exp_annotations:
              summary: A request or stream failed on the server's side, with the cause internal.
      - {alertname: OtolithFault, eval_time: 40m, exp_alerts: []}
      - alertname: OtolithFault
        eval_time: 55m
        exp_alerts:
          - exp_labels: {cause: internal, severity: warning}
            exp_annotations:
              summary: A request or stream failed on the server's side, with the cause internal.

  - name: either limit can be nearly reached
    interval: 1m
    input_series:
      - series: otolith_queue_steps{pod="queued"}
        values: 80x20
      - series: otolith_queue_limit_steps{pod="queued"}
        values: 100x20
      - series: otolith_buffer_bytes{pod="queued"}
        values: 10x20
      - series: otolith_buffer_limit_bytes{pod="queued"}
        values: 100x20
      - series: otolith_queue_steps{pod="buffering"}
        values: 10x20
      - series: otolith_queue_limit_steps{pod="buffering"}
        values: 100x20
      - series: otolith_buffer_bytes{pod="buffering"}
        values: 90x20
      - series: otolith_buffer_limit_bytes{pod="buffering"}
        values: 100x20
      - series: otolith_queue_steps{pod="easy"}
        values: 40x20
      - series: otolith_queue_limit_steps{pod="easy"}
        values: 100x20
      - series: otolith_buffer_bytes{pod="easy"}
        values: 70x20
      - series: otolith_buffer_limit_bytes{pod="easy"}
        values: 100x20
    alert_rule_test:
      - alertname: OtolithNearlyFull
        eval_time: 15m
        exp_alerts:
          - exp_labels: {pod: queued, severity: warning}
            exp_annotations:
              summary: The queue or the buffers of queued are close to their limit.
          - exp_labels: {pod: buffering, severity: warning}
            exp_annotations:
              summary: The queue or the buffers of buffering are close to their limit.

  - name: a quiet mooring outlives the pod that last heard it, until it is heard again
    interval: 1m
    input_series:
      - series: otolith_last_audio_timestamp_seconds{deployment="reef", pod="old"}
        values: 0+60x5 300x3 stale
      - series: otolith_last_audio_timestamp_seconds{deployment="reef", pod="new"}
        values: _x480 28800+60x10
    alert_rule_test:
      - {alertname: OtolithMooringQuiet, eval_time: 19m, exp_alerts: []}
      - alertname: OtolithMooringQuiet
        eval_time: 22m
        exp_alerts:
          - exp_labels: {deployment: reef, severity: warning}
            exp_annotations:
              summary: reef has sent no audio for over 15 minutes.
      - alertname: OtolithMooringQuiet
        eval_time: 479m
        exp_alerts:
          - exp_labels: {deployment: reef, severity: warning}
            exp_annotations:
              summary: reef has sent no audio for over 15 minutes.
      - {alertname: OtolithMooringQuiet, eval_time: 482m, exp_alerts: []}

  - name: a mooring that moved to another pod is not quiet, and nor is audio without a name
    interval: 1m
    input_series:
      - series: otolith_last_audio_timestamp_seconds{deployment="reef", pod="a"}
        values: 0+60x5 300x55
      - series: otolith_last_audio_timestamp_seconds{deployment="reef", pod="b"}
        values: _x6 360+60x54
      - series: otolith_last_audio_timestamp_seconds{deployment="(other)", pod="a"}
        values: 0x60
      - series: otolith_last_audio_timestamp_seconds{pod="a"}
        values: 0x60
    alert_rule_test:
      - {alertname: OtolithMooringQuiet, eval_time: 60m, exp_alerts: []}

  - name: a recovered mooring is forgotten a week after its last audio
    interval: 1m
    input_series:
      - series: otolith_last_audio_timestamp_seconds{deployment="reef", pod="a"}
        values: -603000x60
    alert_rule_test:
      - alertname: OtolithMooringQuiet
        eval_time: 29m
        exp_alerts:
          - exp_labels: {deployment: reef, severity: warning}
            exp_annotations:
              summary: reef has sent no audio for over 15 minutes.
      - {alertname: OtolithMooringQuiet, eval_time: 31m, exp_alerts: []}

  - name: flags are shares of a mooring's segments on all pods
    interval: 1m
    input_series:
      - series: otolith_segments_total{deployment="dead", pod="a"}
        values: 0+80x50
      - series: otolith_flagged_segments_total{deployment="dead", pod="a", flag="silent"}
        values: 0+20x50
      - series: otolith_segments_total{deployment="loud", pod="a"}
        values: 0+20x50
      - series: otolith_flagged_segments_total{deployment="loud", pod="a", flag="clipped"}
        values: 0+10x50
      - series: otolith_segments_total{deployment="well", pod="a"}
        values: 0+2x50
      - series: otolith_segments_total{deployment="well", pod="b"}
        values: 0+18x50
      - series: otolith_flagged_segments_total{deployment="well", pod="a", flag="silent"}
        values: 0+2x50
    alert_rule_test:
      - {alertname: OtolithMooringSilent, eval_time: 20m, exp_alerts: []}
      - alertname: OtolithMooringSilent
        eval_time: 45m
        exp_alerts:
          - exp_labels: {deployment: dead, flag: silent, severity: warning}
            exp_annotations:
              summary: "dead sends silence: a hydrophone may be dead."
      - alertname: OtolithMooringClipped
        eval_time: 45m
        exp_alerts:
          - exp_labels: {deployment: loud, flag: clipped, severity: warning}
            exp_annotations:
              summary: "loud sends clipped audio: its gain may be too high."
      - {alertname: OtolithMooringsUnwatched, eval_time: 45m, exp_alerts: []}

  - name: names past the limit are reported
    interval: 1m
    input_series:
      - series: otolith_segments_total{deployment="(other)", pod="a"}
        values: 0+20x20
    alert_rule_test:
      - alertname: OtolithMooringsUnwatched
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: Some moorings have no metrics of their own. Raise OTOLITH_MAX_DEPLOYMENT_NAMES.
