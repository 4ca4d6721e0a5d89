# Keeps two images on every node that runs a web pod, now and later.
apiVersion: apps.kruise.io/v1beta1
kind: ImageListPullJob
metadata:
  name: next-releases
spec:
  images: [web:v2, web:v3]
  podSelector:
    matchLabels:
      app: web
  completionPolicy:
    type: Never
