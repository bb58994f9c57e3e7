# promtool test rules grafana/alerts_test.yml
# Instance "bad" must fire and instance "fine", a near miss, must not.
rule_files: [alerts.yml]
evaluation_interval: 1m
tests:
  - interval: 1m
    input_series:
      - {series: 'slotstream_reservoir_f1_high{instance="bad"}', values: 96x4 90x60}
      - {series: 'slotstream_reservoir_f1_high{instance="fine"}', values: 96x4 90x20 96x40}
      - {series: 'slotstream_live_f1{instance="bad"}', values: 95x4 70x60}
      - {series: 'slotstream_live_f1{instance="fine"}', values: 95x4 90x60}
      - {series: 'slotstream_reference_f1{instance="bad"}', values: 95x65}
      - {series: 'slotstream_reference_f1{instance="fine"}', values: 95x65}
      - {series: 'slotstream_live_intent_accuracy{instance="bad"}', values: 95x4 70x60}
      - {series: 'slotstream_live_intent_accuracy{instance="fine"}', values: 95x4 90x60}
      - {series: 'slotstream_reference_intent_accuracy{instance="bad"}', values: 95x65}
      - {series: 'slotstream_reference_intent_accuracy{instance="fine"}', values: 95x65}
      - {series: 'slotstream_suspects{instance="bad"}', values: 0x4 300x60}
      - {series: 'slotstream_suspects{instance="fine"}', values: 0x4 300x8 20x52}
      - {series: 'slotstream_epsilon{instance="bad"}', values: 2x65}
      - {series: 'slotstream_epsilon{instance="fine"}', values: 2x65}
      - {series: 'slotstream_refusals_in_a_row{instance="bad"}', values: 0+1x65}
      - {series: 'slotstream_refusals_in_a_row{instance="fine"}', values: 0+1x8 0x55}
      - {series: 'slotstream_decisions_total{instance="bad",kind="discard",reason="failed"}', values: 0x9 1x55}
      - {series: 'slotstream_decisions_total{instance="bad",kind="swap",reason="better"}', values: 3x65}
      - {series: 'slotstream_decisions_total{instance="fine",kind="discard",reason="failed"}', values: 0x9 1x55}
      - {series: 'slotstream_decisions_total{instance="fine",kind="swap",reason="better"}', values: 3x19 4x45}
      - {series: 'slotstream_lag_events{instance="bad"}', values: 0+200x65}
      - {series: 'slotstream_lag_events{instance="fine"}', values: 90000-1000x65}
      - {series: 'slotstream_rejections_total{instance="bad",reason="bad_json"}', values: 0+10x65}
      - {series: 'slotstream_rejections_total{instance="fine",reason="bad_json"}', values: 0+2x65}
      - {series: 'slotstream_events_total{instance="bad",outcome="added"}', values: 0+100x65}
      - {series: 'slotstream_events_total{instance="fine",outcome="added"}', values: 0+100x65}
      - {series: 'slotstream_lost_events{instance="bad"}', values: 0x9 70x55}
      - {series: 'slotstream_lost_events{instance="fine"}', values: 70x65}
      - {series: 'slotstream_truncations{instance="bad"}', values: 0x9 1x55}
      - {series: 'slotstream_truncations{instance="fine"}', values: 1x65}
      - {series: 'slotstream_cluster_fallbacks_total{instance="bad"}', values: 0x9 1x55}
      - {series: 'slotstream_cluster_fallbacks_total{instance="fine"}', values: 2x65}
      - {series: 'slotstream_healthy{instance="bad"}', values: 1x4 0x60}
      - {series: 'slotstream_healthy{instance="fine"}', values: 1x37 0x3 1x20}
      - {series: 'up{job="slotstream",instance="bad"}', values: 1x4 0x60}
      - {series: 'up{job="slotstream",instance="fine"}', values: 1x39 0 1x20}
    promql_expr_test:
      - expr: ALERTS{alertstate="firing"}
        eval_time: 6m
        exp_samples: []
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 40m
        exp_samples:
          - {labels: '{alertname="SlotstreamF1Breached",instance="bad"}', value: 1}
          - {labels: '{alertname="SlotstreamLiveF1Falling",instance="bad"}', value: 1}
          - {labels: '{alertname="SlotstreamIntentsFalling",instance="bad"}', value: 1}
          - {labels: '{alertname="SlotstreamSuspectsWaiting",instance="bad"}', value: 1}
          - {labels: '{alertname="SlotstreamPublishingHeld",instance="bad"}', value: 1}
          - {labels: '{alertname="SlotstreamEventsLost",instance="bad"}', value: 1}
          - {labels: '{alertname="SlotstreamLogTruncated",instance="bad"}', value: 1}
          - {labels: '{alertname="SlotstreamRetrainsFailing",instance="bad"}', value: 1}
          - {labels: '{alertname="SlotstreamClusterLost",instance="bad"}', value: 1}
          - {labels: '{alertname="SlotstreamLagGrowing",instance="bad"}', value: 1}
          - {labels: '{alertname="SlotstreamRejectionsRising",instance="bad"}', value: 1}
          - {labels: '{alertname="SlotstreamUnhealthy",instance="bad"}', value: 1}
          - {labels: '{alertname="SlotstreamDown",instance="bad"}', value: 1}
  - name: drift is judged over all of a model's servers, and not from a few texts
    interval: 1m
    input_series:
      - {series: 'slotstream_query_texts_total{model="strange",instance="daemon"}', values: 0+10x60}
      - {series: 'slotstream_query_texts_out_of_scope_total{model="strange",instance="daemon"}', values: 0+0x60}
      - {series: 'slotstream_query_texts_unsure_total{model="strange",instance="daemon"}', values: 0+0x60}
      - {series: 'slotstream_query_texts_total{model="strange",instance="replica"}', values: 0+90x60}
      - {series: 'slotstream_query_texts_out_of_scope_total{model="strange",instance="replica"}', values: 0+25x60}
      - {series: 'slotstream_query_texts_unsure_total{model="strange",instance="replica"}', values: 0+0x60}
      - {series: 'slotstream_query_texts_total{model="unsure",instance="daemon"}', values: 0+100x60}
      - {series: 'slotstream_query_texts_out_of_scope_total{model="unsure",instance="daemon"}', values: 0+5x60}
      - {series: 'slotstream_query_texts_unsure_total{model="unsure",instance="daemon"}', values: 0+35x60}
      - {series: 'slotstream_query_texts_total{model="fine",instance="daemon"}', values: 0+10x60}
      - {series: 'slotstream_query_texts_out_of_scope_total{model="fine",instance="daemon"}', values: 0+9x60}
      - {series: 'slotstream_query_texts_unsure_total{model="fine",instance="daemon"}', values: 0+9x60}
      - {series: 'slotstream_query_texts_total{model="fine",instance="replica"}', values: 0+90x60}
      - {series: 'slotstream_query_texts_out_of_scope_total{model="fine",instance="replica"}', values: 0+9x60}
      - {series: 'slotstream_query_texts_unsure_total{model="fine",instance="replica"}', values: 0+19x60}
      - {series: 'slotstream_query_texts_total{model="quiet",instance="daemon"}', values: 0+3x60}
      - {series: 'slotstream_query_texts_out_of_scope_total{model="quiet",instance="daemon"}', values: 0+3x60}
      - {series: 'slotstream_query_texts_unsure_total{model="quiet",instance="daemon"}', values: 0+3x60}
      - {series: 'up{job="slotstream"}', values: 1x60}
    promql_expr_test:
      - expr: ALERTS{alertstate="firing"}
        eval_time: 10m
        exp_samples: []
      - expr: count by (alertname, model) (ALERTS{alertstate="firing"})
        eval_time: 55m
        exp_samples:
          - {labels: '{alertname="SlotstreamQueriesDrifting",model="strange"}', value: 1}
          - {labels: '{alertname="SlotstreamQueriesDrifting",model="unsure"}', value: 1}
  - name: a job that is not scraped at all counts as down
    interval: 1m
    input_series: []
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 5m
        exp_samples:
          - {labels: '{alertname="SlotstreamDown"}', value: 1}
  - name: a loss while the daemon was down for two hours fires for an hour after its return
    interval: 1m
    input_series:
      - {series: 'slotstream_lost_events{instance="bad"}', values: 5x9 _x120 70x90}
      - {series: 'slotstream_lost_events{instance="fine"}', values: 5x9 _x120 5x90}
      - {series: 'slotstream_truncations{instance="bad"}', values: 0x9 _x120 1x90}
      - {series: 'up{job="slotstream"}', values: 1x220}
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 135m
        exp_samples:
          - {labels: '{alertname="SlotstreamEventsLost",instance="bad"}', value: 1}
          - {labels: '{alertname="SlotstreamLogTruncated",instance="bad"}', value: 1}
      - expr: ALERTS{alertstate="firing"}
        eval_time: 200m
        exp_samples: []
