apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxUnavailable: 1}
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels:
        app: web
        berth.dev/in-place: "true"
        # Most charts change a label with each version.
        app.kubernetes.io/version: {{ .Values.image | splitList ":" | last | quote }}
    spec:
      containers:
      - name: web
        image: {{ .Values.image | quote }}
        readinessProbe:
          httpGet: {port: 8080}
          periodSeconds: 1
          timeoutSeconds: 10
