apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: berth-daemon
  labels:
    app.kubernetes.io/name: berth
description: Berth's daemon, which pulls images and restarts containers.
value: 100000000
# Installing or upgrading Berth must evict nobody's pod.
preemptionPolicy: Never
