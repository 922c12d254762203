# The annotations are ingress-nginx's, which passes WebSockets on without any.
# For another controller, see what docs/operations.md asks of a proxy.
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: sluice
  annotations:
    # Event streams go on as they come.
    nginx.ingress.kubernetes.io/proxy-buffering: "off"
    # Longer than two heartbeats and than the soft seconds, so that Sluice decides who is dropped.
    nginx.ingress.kubernetes.io/proxy-read-timeout: "120"
    nginx.ingress.kubernetes.io/proxy-send-timeout: "120"
    # A draining node answers 503.
    nginx.ingress.kubernetes.io/proxy-next-upstream: error timeout http_503
    # 16 times max-message-size.
    nginx.ingress.kubernetes.io/proxy-body-size: 16m
    # Keeps the tokens in POST /ws out of temporary files.
    nginx.ingress.kubernetes.io/client-body-buffer-size: 128k
spec:
  ingressClassName: nginx
  tls:
    - hosts: [sluice.example.com]
      secretName: sluice-tls
  rules:
    - host: sluice.example.com
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service:
                name: sluice
                port: { name: http }
