apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: whereami
spec:
  selector:
    matchLabels: {app: whereami}
  template:
    metadata:
      labels: {app: whereami}
    spec:
      terminationGracePeriodSeconds: 0
      containers:
      - name: whereami
        image: whereami:dev
        env:
        - name: NODE_NAME
          valueFrom:
            fieldRef: {fieldPath: spec.nodeName}
        readinessProbe:
          httpGet: {port: 8080}
          periodSeconds: 1
---
apiVersion: v1
kind: Service
metadata:
  name: whereami
spec:
  selector: {app: whereami}
  ports:
  - {port: 80, targetPort: 8080}
