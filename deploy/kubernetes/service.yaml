apiVersion: v1
kind: Service
metadata:
  name: sluice
spec:
  ports:
    - { name: http, port: 80, targetPort: http }
