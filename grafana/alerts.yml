# docs/operations.md says what to do about each. They expect daemons in a job named slotstream.
groups:
  - name: slotstream
    rules:
      - alert: SlotstreamF1Breached
        expr: slotstream_reservoir_f1_high < slotstream_reference_f1 - slotstream_epsilon
        for: 30m
        labels: {severity: critical}
        annotations:
          summary: Reservoir F1 is more than ε below the reference, and is not recovering.
      - alert: SlotstreamLiveF1Falling
        # Live F1 rests on 300 utterances, so it gets 5 points of room for noise.
        expr: avg_over_time(slotstream_live_f1[10m]) < slotstream_reference_f1 - slotstream_epsilon - 5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The model does much worse on new events than on the reservoir.
      - alert: SlotstreamIntentsFalling
        expr: |
          avg_over_time(slotstream_live_intent_accuracy[10m]) < slotstream_reference_intent_accuracy - slotstream_epsilon - 5
          or slotstream_reservoir_intent_accuracy < slotstream_reference_intent_accuracy - slotstream_epsilon - 5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Intent accuracy is well below its reference, on new events or on the reservoir.
      - alert: SlotstreamQueriesDrifting
        # Summed over a model's daemon and replicas. Up to 5% of in-scope texts are flagged by default.
        expr: |
          (
            sum without (job, instance) (increase(slotstream_query_texts_out_of_scope_total[30m]))
            / sum without (job, instance) (increase(slotstream_query_texts_total[30m])) > 0.2
            or sum without (job, instance) (increase(slotstream_query_texts_unsure_total[30m]))
            / sum without (job, instance) (increase(slotstream_query_texts_total[30m])) > 0.3
          )
          and sum without (job, instance) (increase(slotstream_query_texts_total[30m])) >= 100
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Over 20% of query texts are out of scope, or the model is unsure of over 30%.
      - alert: SlotstreamSuspectsWaiting
        # A smaller dispute usually settles itself.
        expr: slotstream_suspects >= 50
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Events contradict what was learned, and are held back until someone settles them.
      - alert: SlotstreamPublishingHeld
        expr: slotstream_refusals_in_a_row >= 3
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Updates are being refused, so the served model is going stale.
      - alert: SlotstreamEventsLost
        # The last sample from before this hour may be days old, if the daemon was down.
        expr: |
          slotstream_lost_events > last_over_time(slotstream_lost_events[15d] offset 1h)
          or delta(slotstream_lost_events[1h]) > 0
        labels: {severity: critical}
        annotations:
          summary: Retention took events before the daemon read them.
      - alert: SlotstreamLogTruncated
        expr: |
          slotstream_truncations > last_over_time(slotstream_truncations[15d] offset 1h)
          or delta(slotstream_truncations[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: Kafka dropped the end of a partition, which may have held unread events.
      - alert: SlotstreamRetrainsFailing
        expr: |
          sum without (kind, reason) (increase(slotstream_decisions_total{reason="failed"}[1h])) > 0
          unless sum without (kind, reason) (increase(slotstream_decisions_total{kind="swap"}[1h])) > 0
        labels: {severity: warning}
        annotations:
          summary: A retrain failed in the last hour, and none succeeded.
      - alert: SlotstreamClusterLost
        expr: increase(slotstream_cluster_fallbacks_total[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: A retrain left Ray, and ran on the daemon's machine.
      - alert: SlotstreamLagGrowing
        expr: slotstream_lag_events > 1000 and deriv(slotstream_lag_events[10m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Events arrive faster than the daemon learns them.
      - alert: SlotstreamRejectionsRising
        expr: |
          sum without (reason) (rate(slotstream_rejections_total[10m]))
          / sum without (outcome) (rate(slotstream_events_total[10m])) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: More than 5% of events are rejected.
      - alert: SlotstreamUnhealthy
        expr: slotstream_healthy == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The model is not being kept current; /healthz says why.
      - alert: SlotstreamDown
        expr: up{job="slotstream"} == 0 or absent(up{job="slotstream"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Prometheus cannot reach the daemon.
