# Scrapes every node of the Ray cluster whose head is this machine.
global:
  scrape_interval: 10s
scrape_configs:
  - job_name: ray
    # Ray's nodes ask for the cluster's token. Link it beside this file: ln -s ~/.ray/auth_token .
    bearer_token_file: auth_token
    file_sd_configs:
      - files: [/tmp/ray/prom_metrics_service_discovery.json]
