# A new template reaches one pod, beside a stand-in so that capacity never drops.
# Lower the partition to go on:
#   kubectl patch clone canary --type=merge -p '{"spec":{"updateStrategy":{"partition":0}}}'
apiVersion: apps.kruise.io/v1alpha1
kind: CloneSet
metadata:
  name: canary
spec:
  replicas: 4
  minReadySeconds: 2
  selector:
    matchLabels:
      app: canary
  updateStrategy:
    type: InPlaceIfPossible
    partition: 3
    maxUnavailable: 0
    maxSurge: 1
  template:
    metadata:
      labels:
        app: canary
    spec:
      containers:
      - name: web
        image: web:v1
