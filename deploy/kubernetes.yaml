# Workers for a master outside the cluster. Set the image and SWING_MASTER below, and then:
#   swing code | kubectl create secret generic swing --from-file=code=/dev/stdin
#   kubectl apply -f deploy/kubernetes.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: swing-worker
spec:
  replicas: 3
  selector:
    matchLabels:
      app.kubernetes.io/name: swing-worker
  strategy:
    rollingUpdate:
      maxUnavailable: 0
      maxSurge: 1
  template:
    metadata:
      labels:
        app.kubernetes.io/name: swing-worker
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        fsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: worker
          image: registry.example.org/swing:0.1.0
          args: [join, --peer, $(SWING_MASTER), --no-mdns, --http, "0.0.0.0:7480"]
          env:
            - name: SWING_MASTER
              value: laptop.example.org
            - name: SWING_CODE
              valueFrom:
                secretKeyRef:
                  name: swing
                  key: code
          ports:
            - name: http
              containerPort: 7480
          # A worker reads these limits from its cgroup, and takes as many slots as they allow.
          resources:
            requests:
              cpu: "2"
              memory: 768Mi
            limits:
              cpu: "2"
              memory: 768Mi
          readinessProbe:
            httpGet:
              path: /healthz
              port: http
            periodSeconds: 5
            timeoutSeconds: 5
          livenessProbe:
            httpGet:
              path: /healthz
              port: http
            periodSeconds: 20
            timeoutSeconds: 5
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: home
              mountPath: /var/lib/swing
      volumes:
        - name: home
          emptyDir:
            sizeLimit: 1Gi
