rule_files: [alerts.yml]

tests:
  - name: a server that stops answering
    interval: 1m
    input_series:
      - { series: 'up{job="digitserve",instance="a"}', values: 1x4 0x5 }
    alert_rule_test:
      - { eval_time: 4m, alertname: DigitserveDown }
      - eval_time: 7m
        alertname: DigitserveDown
        exp_alerts:
          - exp_labels: { job: digitserve, instance: a, severity: page }
            exp_annotations: { summary: A server is not answering. }

  - name: 5% of calls to one model fail, and 0.5% to the other
    interval: 1m
    input_series:
      - { series: ':tensorflow:serving:request_count{model_name="digits",status="OK"}', values: 0+950x15 }
      - { series: ':tensorflow:serving:request_count{model_name="digits",status="UNAVAILABLE"}', values: 0+50x15 }
      - { series: ':tensorflow:serving:request_count{model_name="numbers",status="OK"}', values: 0+995x15 }
      - { series: ':tensorflow:serving:request_count{model_name="numbers",status="UNAVAILABLE"}', values: 0+5x15 }
    alert_rule_test:
      - eval_time: 12m
        alertname: DigitserveErrors
        exp_alerts:
          - exp_labels: { model_name: digits, severity: page }
            exp_annotations: { summary: More than 1% of calls to digits fail. }

  - name: one model is slow, however many quick probes it gets
    interval: 1m
    input_series:
      - { series: ':tensorflow:serving:request_latency_bucket{model_name="digits",API="Predict",le="300000"}', values: 0+90x15 }
      - { series: ':tensorflow:serving:request_latency_bucket{model_name="digits",API="Predict",le="+Inf"}', values: 0+100x15 }
      - { series: ':tensorflow:serving:request_latency_bucket{model_name="digits",API="",le="300000"}', values: 0+9000x15 }
      - { series: ':tensorflow:serving:request_latency_bucket{model_name="digits",API="",le="+Inf"}', values: 0+9000x15 }
      - { series: ':tensorflow:serving:request_latency_bucket{model_name="numbers",API="Predict",le="9000"}', values: 0+100x15 }
      - { series: ':tensorflow:serving:request_latency_bucket{model_name="numbers",API="Predict",le="+Inf"}', values: 0+100x15 }
    alert_rule_test:
      - eval_time: 12m
        alertname: DigitserveSlow
        exp_alerts:
          - exp_labels: { model_name: digits, severity: ticket }
            exp_annotations: { summary: The p99 of digits is above 250 ms. }

  - name: a version fails to load, and the alert clears later
    interval: 1m
    input_series:
      - { series: ':tensorflow:cc:saved_model:load_attempt_count{model_path="/models/digits/3",status="fail"}', values: _x5 3x40 }
    alert_rule_test:
      - { eval_time: 3m, alertname: DigitserveLoadFailed }
      - eval_time: 7m
        alertname: DigitserveLoadFailed
        exp_alerts:
          - exp_labels: { model_path: /models/digits/3, status: fail, severity: ticket }
            exp_annotations: { summary: /models/digits/3 failed to load. }
      - { eval_time: 30m, alertname: DigitserveLoadFailed }

  - name: on Kubernetes, our pods are known by their labels
    interval: 1m
    input_series:
      - { series: 'up{job="kubernetes-pods",app="digitserve"}', values: 1x9 0x5 }
      - { series: 'up{job="kubernetes-pods",app="digitserve-gateway"}', values: 1x9 0x5 }
      - { series: 'up{job="kubernetes-pods",app="other"}', values: 0x15 }
    alert_rule_test:
      - { eval_time: 9m, alertname: DigitserveDown }
      - { eval_time: 9m, alertname: DigitserveGatewayDown }
      - eval_time: 12m
        alertname: DigitserveDown
        exp_alerts:
          - exp_labels: { job: kubernetes-pods, app: digitserve, severity: page }
            exp_annotations: { summary: A server is not answering. }
      - eval_time: 12m
        alertname: DigitserveGatewayDown
        exp_alerts:
          - exp_labels: { job: kubernetes-pods, app: digitserve-gateway, severity: page }
            exp_annotations: { summary: A gateway is not answering. }

  - name: no server is left to scrape
    interval: 1m
    input_series:
      - { series: 'up{job="kubernetes-pods",app="other"}', values: 1x5 }
    alert_rule_test:
      - eval_time: 3m
        alertname: DigitserveDown
        exp_alerts:
          - exp_labels: { severity: page }
            exp_annotations: { summary: A server is not answering. }

  - name: sheds count as failures, and bad uploads and probes do not
    interval: 1m
    input_series:
      - { series: 'digitserve_requests_total{route="/read",status="200"}', values: 0+950x15 }
      - { series: 'digitserve_requests_total{route="/read",status="503"}', values: 0+50x15 }
      - { series: 'digitserve_requests_total{route="/extract",status="200"}', values: 0+50x15 }
      - { series: 'digitserve_requests_total{route="/extract",status="400"}', values: 0+50x15 }
      - { series: 'digitserve_requests_total{route="/readyz",status="503"}', values: 0+12x15 }
    alert_rule_test:
      - eval_time: 12m
        alertname: DigitserveGatewayErrors
        exp_alerts:
          - exp_labels: { route: /read, severity: page }
            exp_annotations: { summary: More than 1% of requests to /read fail. }

  - name: declines go from 20% to 50% after an hour
    interval: 1m
    input_series:
      - { series: 'digitserve_readings_total{model="numbers",label="stable",outcome="accepted"}', values: 0+80x60 4850+50x30 }
      - { series: 'digitserve_readings_total{model="numbers",label="stable",outcome="unsure"}', values: 0+20x60 1250+50x30 }
    alert_rule_test:
      - { eval_time: 60m, alertname: DigitserveDeclinesRose }
      - eval_time: 80m
        alertname: DigitserveDeclinesRose
        exp_alerts:
          - exp_labels: { severity: ticket }
            exp_annotations: { summary: The share of readings declined is over 10 points above the last day's. }

  - name: restarted gateways accept nothing
    interval: 1m
    input_series:
      - { series: 'digitserve_readings_total{model="numbers",label="stable",outcome="accepted"}', values: 0+100x60 stale }
      - { series: 'digitserve_readings_total{model="layout",label="stable",outcome="no ink"}', values: _x60 0+100x30 }
    alert_rule_test:
      - eval_time: 85m
        alertname: DigitserveDeclinesRose
        exp_alerts:
          - exp_labels: { severity: ticket }
            exp_annotations: { summary: The share of readings declined is over 10 points above the last day's. }

  - name: too few readings to judge
    interval: 1m
    input_series:
      - { series: 'digitserve_readings_total{model="numbers",label="stable",outcome="accepted"}', values: 0+20x60 1200x30 }
      - { series: 'digitserve_readings_total{model="numbers",label="stable",outcome="unsure"}', values: 0x60 0+5x30 }
      - { series: 'digitserve_readings_total{model="digits",label="stable",outcome="accepted"}', values: 0+1x90 }
      - { series: 'digitserve_readings_total{model="digits",label="canary",outcome="unsure"}', values: 0+5x90 }
    alert_rule_test:
      - { eval_time: 85m, alertname: DigitserveDeclinesRose }
      - { eval_time: 85m, alertname: DigitserveCanaryWorse }

  - name: a canary that declines everything, beside a stable version that declines nothing
    interval: 1m
    input_series:
      - { series: 'digitserve_readings_total{model="digits",label="stable",outcome="accepted"}', values: 0+900x30 }
      - { series: 'digitserve_readings_total{model="digits",label="canary",outcome="unsure"}', values: 0+50x30 }
    alert_rule_test:
      - eval_time: 25m
        alertname: DigitserveCanaryWorse
        exp_alerts:
          - exp_labels: { model: digits, severity: ticket }
            exp_annotations: { summary: "With the canary, digits declines over 10 points more than stable." }

  - name: a canary as good as stable, of the model that declines most
    interval: 1m
    input_series:
      - { series: 'digitserve_readings_total{model="digits",label="stable",outcome="accepted"}', values: 0+5000x30 }
      - { series: 'digitserve_readings_total{model="numbers",label="stable",outcome="accepted"}', values: 0+700x30 }
      - { series: 'digitserve_readings_total{model="numbers",label="stable",outcome="unsure"}', values: 0+300x30 }
      - { series: 'digitserve_readings_total{model="numbers",label="canary",outcome="accepted"}', values: 0+35x30 }
      - { series: 'digitserve_readings_total{model="numbers",label="canary",outcome="unsure"}', values: 0+15x30 }
    alert_rule_test:
      - { eval_time: 25m, alertname: DigitserveCanaryWorse }

  - name: a canary of layout that misses half of the writing
    interval: 1m
    input_series:
      - { series: 'digitserve_readings_total{model="numbers",label="stable",outcome="accepted"}', values: 0+950x30 }
      - { series: 'digitserve_readings_total{model="layout",label="stable",outcome="no ink"}', values: 0+50x30 }
      - { series: 'digitserve_readings_total{model="numbers",label="canary",outcome="accepted"}', values: 0+25x30 }
      - { series: 'digitserve_readings_total{model="layout",label="canary",outcome="no ink"}', values: 0+25x30 }
    alert_rule_test:
      - eval_time: 25m
        alertname: DigitserveCanaryWorse
        exp_alerts:
          - exp_labels: { model: layout, severity: ticket }
            exp_annotations: { summary: "With the canary, layout declines over 10 points more than stable." }
