apiVersion: apps.kruise.io/v1beta1
kind: ImagePullJob
metadata:
  name: warm
spec:
  image: web:v3
  parallelism: 10  # nodes at once; with no selector, all nodes pull
  completionPolicy:
    ttlSecondsAfterFinished: 600
