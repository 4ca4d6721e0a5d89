apiVersion: apps.kruise.io/v1alpha1
kind: CloneSet
metadata:
  name: web
spec:
  replicas: 6
  selector:
    matchLabels:
      app: web
  updateStrategy:
    type: InPlaceIfPossible
    maxUnavailable: 2
    inPlaceUpdateStrategy:
      gracePeriodSeconds: 1  # time for load balancers to let go of a pod before it restarts
  template:
    metadata:
      labels:
        app: web
    spec:
      containers:
      - name: web
        image: web:v1  # make cluster serves web:v1 to web:v4
        ports:
        - containerPort: 8080
        readinessProbe:
          httpGet:
            port: 8080
          periodSeconds: 1
