# Alert rules for Sluice. List this file under rule_files, and scrape each node's metrics-listen as the job "sluice".
groups:
  - name: sluice
    rules:
      - alert: SluiceDown
        expr: up{job="sluice"} == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} does not answer."

      - alert: SluiceRedisAway
        expr: sluice_engine_up == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} cannot use Redis."
          description: Publishes are refused. The node's log gives the cause.

      - alert: SluiceKeysNotLoaded
        expr: sluice_keys_loaded == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} has no keys from jwks-url."
          description: The issuer's tokens cannot be checked. The node's log gives the cause.

      - alert: SluiceRefusingSessions
        expr: increase(sluice_closes_total{reason="max_connections"}[5m]) > 0
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} is turning clients away at max-connections."
          description: Add a node, or raise max-connections and the descriptor limit.

      - alert: SluiceNearlyFull
        expr: sluice_sessions / sluice_max_sessions > 0.8
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} is at {{ $value | humanizePercentage }} of max-connections."
          description: It may not have room for another node's clients during a restart.

      - alert: SluiceBacklogMemoryHigh
        expr: sluice_held_bytes / (sluice_max_held_bytes > 0) > 0.8
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} is at {{ $value | humanizePercentage }} of maxmemory-clients."
          description: At the limit, the sessions that hold most are closed. GET /api/sessions lists them first.

      - alert: SluiceDroppingSlowSessions
        expr: |
          sum without (limit) (increase(sluice_slow_disconnects_total[10m])) > 10
          and sum without (limit) (increase(sluice_slow_disconnects_total[10m])) > 0.01 * sluice_sessions
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} drops over 1% of its sessions in ten minutes for being slow."
          description: Send less, subscribe with latest, or raise client-output-buffer-limit.

      - alert: SluiceDeliverySlow
        # The median, since the upper quantiles rise with a few slow readers on a healthy node.
        expr: histogram_quantile(0.5, rate(sluice_delivery_seconds_bucket[5m])) > 0.1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "Half of the deliveries on {{ $labels.instance }} wait over {{ $value | humanizeDuration }}."
          description: The node is short of CPU or bandwidth.

      - alert: SluiceRefusingTokens
        expr: |
          (rate(sluice_closes_total{reason="auth_refused"}[5m]) > 1)
          / ignoring (reason) sum without (reason) (rate(sluice_closes_total[5m])) > 0.5
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "Most sessions on {{ $labels.instance }} end with a refused token."
          description: Look for a changed key, issuer or audience, or a wrong clock. The log says which check failed.
