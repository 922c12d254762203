# Each node counts for itself, so this Service is headless: its name resolves to every pod.
# The port takes no token and also serves /debug/pprof. Keep it inside the cluster.
apiVersion: v1
kind: Service
metadata:
  name: sluice-metrics
spec:
  clusterIP: None
  # A node that has lost Redis is not ready, and its metrics say why.
  publishNotReadyAddresses: true
  ports:
    - { name: metrics, port: 9464, targetPort: metrics }
