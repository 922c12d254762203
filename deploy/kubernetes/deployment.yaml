apiVersion: apps/v1
kind: Deployment
metadata:
  name: sluice
spec:
  replicas: 2
  strategy:
    rollingUpdate: { maxSurge: 1, maxUnavailable: 0 }
  template:
    spec:
      # The preStop sleep, drain, and the 7 seconds that the last sessions may take, with some to spare.
      terminationGracePeriodSeconds: 35
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: { type: RuntimeDefault }
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: { app.kubernetes.io/name: sluice }
      containers:
        - name: sluice
          image: sluice
          args: [serve]
          workingDir: /etc/sluice
          env:
            # A variable and not a flag, so that `sluice check` in the container finds the file too.
            - { name: SLUICE_CONFIG, value: sluice.yaml }
          ports:
            - { name: http, containerPort: 8080 }
            - { name: metrics, containerPort: 9464 }
          # Not /readyz, which also fails while Redis is away: a restart would only drop the sessions that are waiting that out.
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            timeoutSeconds: 5
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            periodSeconds: 5
            timeoutSeconds: 5
          lifecycle:
            # The Service must stop sending clients first, since a node with few sessions exits in a moment.
            preStop:
              sleep: { seconds: 5 }
          resources:
            requests: { cpu: 500m, memory: 1Gi }
            # Go's memory limit and the default maxmemory-clients follow this.
            limits: { memory: 1Gi }
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
          volumeMounts:
            # The whole folder, since a subPath gets no updates.
            - { name: settings, mountPath: /etc/sluice, readOnly: true }
      volumes:
        - name: settings
          projected:
            defaultMode: 0440
            sources:
              - configMap: { name: sluice }
              - secret: { name: sluice }
