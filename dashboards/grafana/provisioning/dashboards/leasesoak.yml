apiVersion: 1
providers:
  - name: leasesoak
    type: file
    options:
      # Mount dashboards/grafana/dashboards here.
      path: /etc/grafana/dashboards
