# The nodes' settings. See docs/settings.md. Each key of secrets.env is a file beside this one.
jwt-secret-file: jwt-secret
redis-url-file: redis-url
redis-prefix: "app:"

allowed-origins: [https://app.example.com]
# The addresses of the ingress controller's pods. Any pod in this range can claim to forward for any address.
trusted-proxies: [10.0.0.0/8]

metrics-listen: ":9464"
log-format: json
# Raise terminationGracePeriodSeconds in deployment.yaml with it.
drain: 20s
