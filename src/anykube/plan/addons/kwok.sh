#!/bin/sh
# kwok has a new identity at each start, and would leave its nodes alone until its last one's leases have run out.
kubectl="kubectl --kubeconfig=/etc/kubernetes/kwok.conf"
others='{{range .items}},metadata.name!={{.metadata.name}}{{end}}'
until real=$($kubectl get nodes --selector='type!=kwok' --output=go-template="$others") &&
    $kubectl delete --raw "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases?fieldSelector=${real#,}" >/dev/null; do
    sleep 1
done
exec /opt/anykube/kwok/bin/kwok "$@"
