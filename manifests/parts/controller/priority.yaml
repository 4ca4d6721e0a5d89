apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: berth-controller
  labels:
    app.kubernetes.io/name: berth
description: Berth's controller, without which no CloneSet replaces a lost pod.
value: 100000000
# Installing or upgrading Berth must evict nobody's pod.
preemptionPolicy: Never
