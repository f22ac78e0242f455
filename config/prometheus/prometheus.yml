# Merge into your own configuration. The alert rules and the dashboard rely on the job's name and on `role`.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - speculapro.rules.yml

scrape_configs:
  - job_name: speculapro
    # One target for each supervisor on each host. Leave out a role that you do not run.
    static_configs:
      - targets: ["127.0.0.1:9464"]
        labels: {role: stream}
      - targets: ["127.0.0.1:9465"]
        labels: {role: persist}
      - targets: ["127.0.0.1:9466"]
        labels: {role: api}
      - targets: ["127.0.0.1:9467"]
        labels: {role: console}
      - targets: ["127.0.0.1:9468"]
        labels: {role: worker}
