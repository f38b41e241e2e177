#!/bin/sh
# An end-to-end test. Run it with: anykube test -k 1.22,1.34 --workers 2 -- examples/whereami/e2e.sh
set -eu
cd "$(dirname "$0")"

# An image from a local program, with no Dockerfile and no registry.
anykube load binary ./whereami --tag whereami:dev
kubectl apply -f deploy.yaml
kubectl rollout status daemonset/whereami --timeout=2m

# From one agent's pod, call the Service by name until each agent's node has answered.
nodes=$(kubectl get pods -l app=whereami -o jsonpath='{.items[*].spec.nodeName}')
caller=$(kubectl get pods -l app=whereami -o jsonpath='{.items[0].metadata.name}')
for node in $nodes; do
    kubectl exec "$caller" -- timeout 60 sh -c "until wget -qO- http://whereami | grep -x $node; do :; done"
done
echo "whereami works on Kubernetes $ANYKUBE_KUBERNETES"
