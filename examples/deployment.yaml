# An ordinary Deployment. One label on its pod template opts it in, and replaces its pods one last time:
#   kubectl patch deployment shop -p '{"spec":{"template":{"metadata":{"labels":{"berth.dev/in-place":"true"}}}}}'
# From then on a new image goes in place:
#   kubectl set image deployment/shop web=web:v2
apiVersion: apps/v1
kind: Deployment
metadata:
  name: shop
spec:
  replicas: 4  # the default maxUnavailable, 25%, lets one of four leave service at a time
  selector:
    matchLabels:
      app: shop
  template:
    metadata:
      labels:
        app: shop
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
