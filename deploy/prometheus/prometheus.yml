global:
  scrape_interval: 30s
  evaluation_interval: 30s

# Add your Alertmanager under `alerting:`, or these alerts show only on Prometheus's own page.
rule_files: [rules.yml]

scrape_configs:
  - job_name: tickbook  # The rules know it by this name.
    authorization:
      credentials_file: tickbook.token  # tickbook create_token prometheus --role metrics >tickbook.token
    static_configs:
      # Any web process answers for the whole fleet. In Kubernetes: tickbook-web.tickbook.svc:8000
      - targets: ["127.0.0.1:8000"]
