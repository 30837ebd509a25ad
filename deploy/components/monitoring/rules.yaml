apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: otolith
spec:
  groups:
    - name: otolith-service
      rules:
        - record: namespace_status:otolith_classify_requests:rate5m
          expr: sum by (namespace, status) (rate(otolith_requests_total{route="/v1/classify"}[5m]))

        - record: namespace_status:otolith_classify_requests:share5m
          expr: |
            namespace_status:otolith_classify_requests:rate5m
            / on (namespace) group_left ()
            sum by (namespace) (namespace_status:otolith_classify_requests:rate5m)

        - alert: OtolithDown
          expr: absent(up{job="otolith"} == 1)
          for: 5m
          labels: {severity: critical}
          annotations:
            summary: Prometheus can scrape no Otolith pod.

        - alert: OtolithSlow
          expr: |
            histogram_quantile(
              0.99, sum by (namespace, model, le) (rate(otolith_short_reply_seconds_bucket[5m]))
            ) > 0.1
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: Over 1% of short requests for {{ $labels.model }} take more than 100 ms.

        - alert: OtolithServerErrors
          expr: sum by (namespace) (namespace_status:otolith_classify_requests:share5m{status=~"5.."}) > 0.01
          for: 5m
          labels: {severity: critical}
          annotations:
            summary: Over 1% of requests fail with a 5xx status.

        # A stream that fails has already had its 200. The second term is for a cause's first failure, whose
        # series starts at 1 and so shows no increase.
        - alert: OtolithFault
          expr: |
            sum by (namespace, cause) (
              increase(otolith_errors_total{cause=~"internal|bad_bundle|no_space"}[15m]) > 0
              or (
                otolith_errors_total{cause=~"internal|bad_bundle|no_space"} > 0
                unless last_over_time(otolith_errors_total[1h] offset 15m)
              )
            )
          labels: {severity: warning}
          annotations:
            summary: A request or stream failed on the server's side, with the cause {{ $labels.cause }}.

        - alert: OtolithBadRequests
          expr: |
            sum by (namespace) (
              namespace_status:otolith_classify_requests:share5m{status=~"4..", status!="429"}
            ) > 0.1
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: Over 10% of requests are refused for their token, parameters or audio.

        - alert: OtolithOverloaded
          expr: sum by (namespace) (namespace_status:otolith_classify_requests:share5m{status="429"}) > 0.01
          for: 5m
          labels: {severity: critical}
          annotations:
            summary: Over 1% of requests are turned away with 429.

        - alert: OtolithNearlyFull
          expr: |
            max by (namespace, pod) (
              avg_over_time(otolith_queue_steps[5m]) / otolith_queue_limit_steps > 0.5
              or avg_over_time(otolith_buffer_bytes[5m]) / otolith_buffer_limit_bytes > 0.8
            )
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: The queue or the buffers of {{ $labels.pod }} are close to their limit.

    - name: otolith-moorings
      rules:
        # A pod's series end with the pod, so this rule also reads its own output. It forgets a mooring a
        # week after its last audio, or if Prometheus is down for six hours.
        - record: namespace_deployment:otolith_last_audio_timestamp_seconds:max
          expr: |
            max by (namespace, deployment) (
              otolith_last_audio_timestamp_seconds{deployment!="", deployment!="(other)"}
              or last_over_time(namespace_deployment:otolith_last_audio_timestamp_seconds:max[6h])
            ) > time() - 7 * 86400

        - record: namespace_deployment_flag:otolith_flagged_segments:share15m
          expr: |
            sum by (namespace, deployment, flag) (
              rate(otolith_flagged_segments_total{deployment!="", deployment!="(other)"}[15m])
            )
            / on (namespace, deployment) group_left ()
            sum by (namespace, deployment) (rate(otolith_segments_total[15m]))

        - alert: OtolithMooringQuiet
          expr: time() - namespace_deployment:otolith_last_audio_timestamp_seconds:max > 15 * 60
          labels: {severity: warning}
          annotations:
            summary: "{{ $labels.deployment }} has sent no audio for over 15 minutes."

        # One dead channel of four is a quarter of the segments.
        - alert: OtolithMooringSilent
          expr: namespace_deployment_flag:otolith_flagged_segments:share15m{flag="silent"} > 0.2
          for: 30m
          labels: {severity: warning}
          annotations:
            summary: "{{ $labels.deployment }} sends silence: a hydrophone may be dead."

        - alert: OtolithMooringClipped
          expr: namespace_deployment_flag:otolith_flagged_segments:share15m{flag="clipped"} > 0.2
          for: 30m
          labels: {severity: warning}
          annotations:
            summary: "{{ $labels.deployment }} sends clipped audio: its gain may be too high."

        - alert: OtolithMooringsUnwatched
          expr: sum by (namespace) (rate(otolith_segments_total{deployment="(other)"}[15m])) > 0
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: Some moorings have no metrics of their own. Raise OTOLITH_MAX_DEPLOYMENT_NAMES.
