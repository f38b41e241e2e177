nodes:
  golden-control-plane:
    addresses:
    - 172.18.0.2/16
    podSubnets:
    - 10.244.0.0/24
    labels:
      node-role.kubernetes.io/master: ""
    annotations:
      kubeadm.alpha.kubernetes.io/cri-socket: unix:///run/containerd/containerd.sock
    environment:
      PATH: /usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
      HOME: /root
      container: anykube
      CURL_CA_BUNDLE: /etc/ssl/certs/ca-certificates.crt
      TERMINFO: /usr/lib/anykube/share/terminfo
      KUBECONFIG: /etc/kubernetes/admin.conf
    substitutes:
    - /proc/sys/kernel/keys/root_maxbytes
    - /proc/sys/kernel/keys/root_maxkeys
    - /proc/sys/kernel/panic
    - /proc/sys/kernel/panic_on_oops
    - /proc/sys/vm/overcommit_memory
    - /proc/sys/vm/panic_on_oom
    images:
    - anykube.local/pause:1
    - anykube.local/coredns:whole
    - anykube.local/toolbox:latest
    clusterKeys:
    - /etc/kubernetes/pki/ca.crt
    - /etc/kubernetes/pki/ca.key
    - /etc/kubernetes/pki/front-proxy-ca.crt
    - /etc/kubernetes/pki/front-proxy-ca.key
    - /etc/kubernetes/pki/etcd/ca.crt
    - /etc/kubernetes/pki/etcd/ca.key
    - /etc/kubernetes/pki/sa.pub
    - /etc/kubernetes/pki/sa.key
    files:
      /etc/hosts: |
        127.0.0.1 localhost
        ::1 localhost
        172.18.0.1 host.anykube.internal
        172.18.0.2 golden-control-plane
        172.18.0.3 golden-worker
      /etc/resolv.conf: |
        nameserver 172.19.255.253
      /kind/version: VERSION
      /etc/crictl.yaml: |
        runtime-endpoint: unix:///run/containerd/containerd.sock
    commands:
    - /usr/local/bin/systemctl
    - /usr/local/bin/journalctl
    - /usr/local/bin/crictl
    - /usr/local/bin/update-ca-certificates
    credentials:
      /etc/kubernetes/admin.conf: kubeconfig of kubernetes-admin in system:masters for https://172.18.0.2:6443
    components:
      etcd:
        waitsFor: its node has booted
        command:
        - /opt/anykube/etcd/bin/etcd
        - --name=golden-control-plane
        - --data-dir=/var/lib/etcd
        - --listen-client-urls=https://127.0.0.1:2379,https://172.18.0.2:2379
        - --advertise-client-urls=https://172.18.0.2:2379
        - --listen-peer-urls=https://172.18.0.2:2380
        - --initial-advertise-peer-urls=https://172.18.0.2:2380
        - --initial-cluster=golden-control-plane=https://172.18.0.2:2380
        - --listen-metrics-urls=http://127.0.0.1:2381
        - --cert-file=/etc/kubernetes/pki/etcd/server.crt
        - --key-file=/etc/kubernetes/pki/etcd/server.key
        - --client-cert-auth=true
        - --trusted-ca-file=/etc/kubernetes/pki/etcd/ca.crt
        - --peer-cert-file=/etc/kubernetes/pki/etcd/peer.crt
        - --peer-key-file=/etc/kubernetes/pki/etcd/peer.key
        - --peer-client-cert-auth=true
        - --peer-trusted-ca-file=/etc/kubernetes/pki/etcd/ca.crt
        - --snapshot-count=10000
        - --heartbeat-interval=20
        - --election-timeout=100
        credentials:
          /etc/kubernetes/pki/etcd/server: certificate of golden-control-plane from etcd/ca, serving golden-control-plane localhost 172.18.0.2 127.0.0.1 ::1
          /etc/kubernetes/pki/etcd/peer: certificate of golden-control-plane from etcd/ca, serving golden-control-plane localhost 172.18.0.2 127.0.0.1 ::1
          /etc/kubernetes/pki/etcd/healthcheck-client: certificate of kube-etcd-healthcheck-client in system:masters from etcd/ca
      kube-apiserver:
        waitsFor: its node has booted
        command:
        - /usr/bin/kube-apiserver
        - --advertise-address=172.18.0.2
        - --secure-port=6443
        - --tls-cert-file=/etc/kubernetes/pki/apiserver.crt
        - --tls-private-key-file=/etc/kubernetes/pki/apiserver.key
        - --client-ca-file=/etc/kubernetes/pki/ca.crt
        - --authorization-mode=Node,RBAC
        - --enable-admission-plugins=NodeRestriction
        - --enable-bootstrap-token-auth=true
        - --allow-privileged=true
        - --service-cluster-ip-range=10.96.0.0/16
        - --etcd-servers=https://127.0.0.1:2379
        - --etcd-cafile=/etc/kubernetes/pki/etcd/ca.crt
        - --etcd-certfile=/etc/kubernetes/pki/apiserver-etcd-client.crt
        - --etcd-keyfile=/etc/kubernetes/pki/apiserver-etcd-client.key
        - --kubelet-client-certificate=/etc/kubernetes/pki/apiserver-kubelet-client.crt
        - --kubelet-client-key=/etc/kubernetes/pki/apiserver-kubelet-client.key
        - --kubelet-preferred-address-types=InternalIP,ExternalIP,Hostname
        - --proxy-client-cert-file=/etc/kubernetes/pki/front-proxy-client.crt
        - --proxy-client-key-file=/etc/kubernetes/pki/front-proxy-client.key
        - --requestheader-allowed-names=front-proxy-client
        - --requestheader-client-ca-file=/etc/kubernetes/pki/front-proxy-ca.crt
        - --requestheader-extra-headers-prefix=X-Remote-Extra-
        - --requestheader-group-headers=X-Remote-Group
        - --requestheader-username-headers=X-Remote-User
        - --service-account-issuer=https://kubernetes.default.svc.cluster.local
        - --service-account-key-file=/etc/kubernetes/pki/sa.pub
        - --service-account-signing-key-file=/etc/kubernetes/pki/sa.key
        - --insecure-port=0
        credentials:
          /etc/kubernetes/pki/apiserver: certificate of kube-apiserver from ca, serving kubernetes kubernetes.default kubernetes.default.svc kubernetes.default.svc.cluster.local 10.96.0.1 golden-control-plane 172.18.0.2 localhost 127.0.0.1
          /etc/kubernetes/pki/apiserver-kubelet-client: certificate of kube-apiserver-kubelet-client in system:masters from ca
          /etc/kubernetes/pki/apiserver-etcd-client: certificate of kube-apiserver-etcd-client in system:masters from etcd/ca
          /etc/kubernetes/pki/front-proxy-client: certificate of front-proxy-client from front-proxy-ca
      kube-controller-manager:
        waitsFor: kube-apiserver is ready
        command:
        - /usr/bin/kube-controller-manager
        - --kubeconfig=/etc/kubernetes/controller-manager.conf
        - --authentication-kubeconfig=/etc/kubernetes/controller-manager.conf
        - --authorization-kubeconfig=/etc/kubernetes/controller-manager.conf
        - --bind-address=127.0.0.1
        - --leader-elect=true
        - --tls-cert-file=/etc/kubernetes/pki/controller-manager.crt
        - --tls-private-key-file=/etc/kubernetes/pki/controller-manager.key
        - --port=0
        - --cluster-name=golden
        - --cluster-cidr=10.244.0.0/16
        - --service-cluster-ip-range=10.96.0.0/16
        - --controllers=*,bootstrapsigner,tokencleaner
        - --use-service-account-credentials=true
        - --service-account-private-key-file=/etc/kubernetes/pki/sa.key
        - --root-ca-file=/etc/kubernetes/pki/ca.crt
        - --client-ca-file=/etc/kubernetes/pki/ca.crt
        - --requestheader-client-ca-file=/etc/kubernetes/pki/front-proxy-ca.crt
        - --cluster-signing-cert-file=/etc/kubernetes/pki/ca.crt
        - --cluster-signing-key-file=/etc/kubernetes/pki/ca.key
        - --kube-api-qps=200
        - --kube-api-burst=400
        - --node-monitor-period=500ms
        - --leader-elect-retry-period=500ms
        - --enable-hostpath-provisioner=true
        credentials:
          /etc/kubernetes/controller-manager.conf: kubeconfig of system:kube-controller-manager for https://172.18.0.2:6443
          /etc/kubernetes/pki/controller-manager: certificate of kube-controller-manager from ca, serving localhost 127.0.0.1
      kube-scheduler:
        waitsFor: kube-apiserver is ready
        command:
        - /usr/bin/kube-scheduler
        - --kubeconfig=/etc/kubernetes/scheduler.conf
        - --authentication-kubeconfig=/etc/kubernetes/scheduler.conf
        - --authorization-kubeconfig=/etc/kubernetes/scheduler.conf
        - --bind-address=127.0.0.1
        - --leader-elect=true
        - --tls-cert-file=/etc/kubernetes/pki/scheduler.crt
        - --tls-private-key-file=/etc/kubernetes/pki/scheduler.key
        - --port=0
        credentials:
          /etc/kubernetes/scheduler.conf: kubeconfig of system:kube-scheduler for https://172.18.0.2:6443
          /etc/kubernetes/pki/scheduler: certificate of kube-scheduler from ca, serving localhost 127.0.0.1
      containerd:
        waitsFor: its node has booted
        command:
        - /usr/local/bin/containerd
        - --config=/etc/containerd/config.toml
        files:
          /etc/containerd/config.toml: |
            version = 2

            [plugins."io.containerd.grpc.v1.cri"]
            sandbox_image = "anykube.local/pause:1"
            restrict_oom_score_adj = true
            disable_hugetlb_controller = true
            disable_apparmor = true

            [plugins."io.containerd.grpc.v1.cri".cni]
            bin_dir = "/opt/cni/bin"
            conf_dir = "/etc/cni/net.d"

            [plugins."io.containerd.grpc.v1.cri".registry]
            config_path = "/etc/containerd/certs.d"

            [plugins."io.containerd.grpc.v1.cri".containerd]
            snapshotter = "overlayfs"
            default_runtime_name = "runc"

            [plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
            runtime_type = "io.containerd.runc.v2"

            [plugins."io.containerd.grpc.v1.cri".containerd.runtimes.test-handler]
            runtime_type = "io.containerd.runc.v2"

            [plugins."io.containerd.nri.v1.nri"]
            disable = true
          /etc/anykube/certs.d/_default/hosts.toml: |
            [host."http://172.18.0.1:10999"]
            capabilities = [
                "pull",
                "resolve",
            ]
          /etc/containerd/certs.d/_default/hosts.toml: |
            [host."http://172.18.0.1:10999"]
            capabilities = [
                "pull",
                "resolve",
            ]
          /etc/cni/net.d/10-anykube.conflist: |
            {
              "cniVersion": "0.3.1",
              "name": "anykube",
              "plugins": [
                {
                  "type": "ptp",
                  "ipam": {
                    "type": "host-local",
                    "dataDir": "/run/cni-ipam-state",
                    "ranges": [
                      [
                        {
                          "subnet": "10.244.0.0/24"
                        }
                      ]
                    ],
                    "routes": [
                      {
                        "dst": "0.0.0.0/0"
                      }
                    ]
                  }
                },
                {
                  "type": "portmap",
                  "capabilities": {
                    "portMappings": true
                  }
                }
              ]
            }
          /opt/cni/bin/bandwidth: |
            #!/bin/sh
            exec /opt/anykube/cni/bin/bandwidth "$@"
          /opt/cni/bin/bridge: |
            #!/bin/sh
            exec /opt/anykube/cni/bin/bridge "$@"
          /opt/cni/bin/host-local: |
            #!/bin/sh
            exec /opt/anykube/cni/bin/host-local "$@"
          /opt/cni/bin/loopback: |
            #!/bin/sh
            exec /opt/anykube/cni/bin/loopback "$@"
          /opt/cni/bin/portmap: |
            #!/bin/sh
            exec /opt/anykube/cni/bin/portmap "$@"
          /opt/cni/bin/ptp: |
            #!/bin/sh
            exec /opt/anykube/cni/bin/ptp "$@"
      kubelet:
        waitsFor: kube-apiserver listens
        command:
        - /usr/bin/kubelet
        - --config=/var/lib/kubelet/config.yaml
        - --kubeconfig=/etc/kubernetes/kubelet.conf
        - --docker=tcp://172.18.0.1:10999/docker
        - --container-runtime=remote
        - --container-runtime-endpoint=unix:///run/containerd/containerd.sock
        - --register-with-taints=node-role.kubernetes.io/master=:NoSchedule
        - --node-ip=172.18.0.2
        - --provider-id=anykube://golden/golden-control-plane
        files:
          /var/lib/kubelet/config.yaml: |
            apiVersion: kubelet.config.k8s.io/v1beta1
            kind: KubeletConfiguration
            authentication:
              anonymous:
                enabled: false
              webhook:
                enabled: true
              x509:
                clientCAFile: /etc/kubernetes/pki/ca.crt
            authorization:
              mode: Webhook
            healthzBindAddress: 127.0.0.1
            healthzPort: 10248
            tlsCertFile: /var/lib/kubelet/pki/kubelet.crt
            tlsPrivateKeyFile: /var/lib/kubelet/pki/kubelet.key
            clusterDNS:
            - 10.96.0.10
            clusterDomain: cluster.local
            staticPodPath: /etc/kubernetes/manifests
            cgroupDriver: cgroupfs
            failSwapOn: false
            imageGCHighThresholdPercent: 100
            evictionHard:
              nodefs.available: 0%
              nodefs.inodesFree: 0%
              imagefs.available: 0%
          /etc/kubernetes/manifests/.keep: ""
        credentials:
          /etc/kubernetes/kubelet.conf: kubeconfig of system:node:golden-control-plane in system:nodes for https://172.18.0.2:6443
          /var/lib/kubelet/pki/kubelet: certificate of system:node:golden-control-plane in system:nodes from ca, serving golden-control-plane 172.18.0.2
      kube-proxy:
        waitsFor: its node has registered
        command:
        - /usr/bin/kube-proxy
        - --config=/var/lib/kube-proxy/config.conf
        files:
          /var/lib/kube-proxy/config.conf: |
            apiVersion: kubeproxy.config.k8s.io/v1alpha1
            kind: KubeProxyConfiguration
            bindAddress: 0.0.0.0
            clientConnection:
              kubeconfig: /var/lib/kube-proxy/kubeconfig.conf
            clusterCIDR: 10.244.0.0/16
            mode: iptables
            iptables:
              minSyncPeriod: 100ms
            conntrack:
              maxPerCore: 0
              tcpEstablishedTimeout: 0s
              tcpCloseWaitTimeout: 0s
            oomScoreAdj: 0
        credentials:
          /var/lib/kube-proxy/kubeconfig.conf: kubeconfig of system:kube-proxy for https://172.18.0.2:6443
  golden-worker:
    addresses:
    - 172.18.0.3/16
    podSubnets:
    - 10.244.1.0/24
    annotations:
      kubeadm.alpha.kubernetes.io/cri-socket: unix:///run/containerd/containerd.sock
    environment:
      PATH: /usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
      HOME: /root
      container: anykube
      CURL_CA_BUNDLE: /etc/ssl/certs/ca-certificates.crt
      TERMINFO: /usr/lib/anykube/share/terminfo
    substitutes:
    - /proc/sys/kernel/keys/root_maxbytes
    - /proc/sys/kernel/keys/root_maxkeys
    - /proc/sys/kernel/panic
    - /proc/sys/kernel/panic_on_oops
    - /proc/sys/vm/overcommit_memory
    - /proc/sys/vm/panic_on_oom
    images:
    - anykube.local/pause:1
    - anykube.local/toolbox:latest
    clusterKeys:
    - /etc/kubernetes/pki/ca.crt
    files:
      /etc/hosts: |
        127.0.0.1 localhost
        ::1 localhost
        172.18.0.1 host.anykube.internal
        172.18.0.2 golden-control-plane
        172.18.0.3 golden-worker
      /etc/resolv.conf: |
        nameserver 172.19.255.253
      /kind/version: VERSION
      /etc/crictl.yaml: |
        runtime-endpoint: unix:///run/containerd/containerd.sock
    commands:
    - /usr/local/bin/systemctl
    - /usr/local/bin/journalctl
    - /usr/local/bin/crictl
    - /usr/local/bin/update-ca-certificates
    components:
      containerd:
        waitsFor: its node has booted
        command:
        - /usr/local/bin/containerd
        - --config=/etc/containerd/config.toml
        files:
          /etc/containerd/config.toml: |
            version = 2

            [plugins."io.containerd.grpc.v1.cri"]
            sandbox_image = "anykube.local/pause:1"
            restrict_oom_score_adj = true
            disable_hugetlb_controller = true
            disable_apparmor = true

            [plugins."io.containerd.grpc.v1.cri".cni]
            bin_dir = "/opt/cni/bin"
            conf_dir = "/etc/cni/net.d"

            [plugins."io.containerd.grpc.v1.cri".registry]
            config_path = "/etc/containerd/certs.d"

            [plugins."io.containerd.grpc.v1.cri".containerd]
            snapshotter = "overlayfs"
            default_runtime_name = "runc"

            [plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
            runtime_type = "io.containerd.runc.v2"

            [plugins."io.containerd.grpc.v1.cri".containerd.runtimes.test-handler]
            runtime_type = "io.containerd.runc.v2"

            [plugins."io.containerd.nri.v1.nri"]
            disable = true
          /etc/anykube/certs.d/_default/hosts.toml: |
            [host."http://172.18.0.1:10999"]
            capabilities = [
                "pull",
                "resolve",
            ]
          /etc/containerd/certs.d/_default/hosts.toml: |
            [host."http://172.18.0.1:10999"]
            capabilities = [
                "pull",
                "resolve",
            ]
          /etc/cni/net.d/10-anykube.conflist: |
            {
              "cniVersion": "0.3.1",
              "name": "anykube",
              "plugins": [
                {
                  "type": "ptp",
                  "ipam": {
                    "type": "host-local",
                    "dataDir": "/run/cni-ipam-state",
                    "ranges": [
                      [
                        {
                          "subnet": "10.244.1.0/24"
                        }
                      ]
                    ],
                    "routes": [
                      {
                        "dst": "0.0.0.0/0"
                      }
                    ]
                  }
                },
                {
                  "type": "portmap",
                  "capabilities": {
                    "portMappings": true
                  }
                }
              ]
            }
          /opt/cni/bin/bandwidth: |
            #!/bin/sh
            exec /opt/anykube/cni/bin/bandwidth "$@"
          /opt/cni/bin/bridge: |
            #!/bin/sh
            exec /opt/anykube/cni/bin/bridge "$@"
          /opt/cni/bin/host-local: |
            #!/bin/sh
            exec /opt/anykube/cni/bin/host-local "$@"
          /opt/cni/bin/loopback: |
            #!/bin/sh
            exec /opt/anykube/cni/bin/loopback "$@"
          /opt/cni/bin/portmap: |
            #!/bin/sh
            exec /opt/anykube/cni/bin/portmap "$@"
          /opt/cni/bin/ptp: |
            #!/bin/sh
            exec /opt/anykube/cni/bin/ptp "$@"
      kubelet:
        waitsFor: kube-apiserver listens
        command:
        - /usr/bin/kubelet
        - --config=/var/lib/kubelet/config.yaml
        - --kubeconfig=/etc/kubernetes/kubelet.conf
        - --docker=tcp://172.18.0.1:10999/docker
        - --container-runtime=remote
        - --container-runtime-endpoint=unix:///run/containerd/containerd.sock
        - --node-ip=172.18.0.3
        - --provider-id=anykube://golden/golden-worker
        files:
          /var/lib/kubelet/config.yaml: |
            apiVersion: kubelet.config.k8s.io/v1beta1
            kind: KubeletConfiguration
            authentication:
              anonymous:
                enabled: false
              webhook:
                enabled: true
              x509:
                clientCAFile: /etc/kubernetes/pki/ca.crt
            authorization:
              mode: Webhook
            healthzBindAddress: 127.0.0.1
            healthzPort: 10248
            tlsCertFile: /var/lib/kubelet/pki/kubelet.crt
            tlsPrivateKeyFile: /var/lib/kubelet/pki/kubelet.key
            clusterDNS:
            - 10.96.0.10
            clusterDomain: cluster.local
            staticPodPath: /etc/kubernetes/manifests
            cgroupDriver: cgroupfs
            failSwapOn: false
            imageGCHighThresholdPercent: 100
            evictionHard:
              nodefs.available: 0%
              nodefs.inodesFree: 0%
              imagefs.available: 0%
          /etc/kubernetes/manifests/.keep: ""
        credentials:
          /etc/kubernetes/kubelet.conf: kubeconfig of system:node:golden-worker in system:nodes for https://172.18.0.2:6443
          /var/lib/kubelet/pki/kubelet: certificate of system:node:golden-worker in system:nodes from ca, serving golden-worker 172.18.0.3
      kube-proxy:
        waitsFor: its node has registered
        command:
        - /usr/bin/kube-proxy
        - --config=/var/lib/kube-proxy/config.conf
        files:
          /var/lib/kube-proxy/config.conf: |
            apiVersion: kubeproxy.config.k8s.io/v1alpha1
            kind: KubeProxyConfiguration
            bindAddress: 0.0.0.0
            clientConnection:
              kubeconfig: /var/lib/kube-proxy/kubeconfig.conf
            clusterCIDR: 10.244.0.0/16
            mode: iptables
            iptables:
              minSyncPeriod: 100ms
            conntrack:
              maxPerCore: 0
              tcpEstablishedTimeout: 0s
              tcpCloseWaitTimeout: 0s
            oomScoreAdj: 0
        credentials:
          /var/lib/kube-proxy/kubeconfig.conf: kubeconfig of system:kube-proxy for https://172.18.0.2:6443
addons:
- apiVersion: v1
  kind: ServiceAccount
  metadata:
    name: coredns
    namespace: kube-system
- apiVersion: rbac.authorization.k8s.io/v1
  kind: ClusterRole
  metadata:
    name: system:coredns
  rules:
  - apiGroups:
    - ""
    resources:
    - endpoints
    - services
    - pods
    - namespaces
    verbs:
    - list
    - watch
  - apiGroups:
    - discovery.k8s.io
    resources:
    - endpointslices
    verbs:
    - list
    - watch
  - apiGroups:
    - ""
    resources:
    - nodes
    verbs:
    - get
- apiVersion: rbac.authorization.k8s.io/v1
  kind: ClusterRoleBinding
  metadata:
    name: system:coredns
  roleRef:
    apiGroup: rbac.authorization.k8s.io
    kind: ClusterRole
    name: system:coredns
  subjects:
  - kind: ServiceAccount
    name: coredns
    namespace: kube-system
- apiVersion: v1
  kind: ConfigMap
  metadata:
    name: coredns
    namespace: kube-system
  data:
    Corefile: |
      .:53 {
          errors
          health {
              lameduck 5s
          }
          ready
          kubernetes cluster.local in-addr.arpa ip6.arpa {
              pods insecure
              fallthrough in-addr.arpa ip6.arpa
          }
          prometheus :9153
          forward . /etc/resolv.conf
          reload
          loadbalance
      }
- apiVersion: v1
  kind: Service
  metadata:
    name: kube-dns
    namespace: kube-system
    labels:
      k8s-app: kube-dns
      kubernetes.io/cluster-service: "true"
      kubernetes.io/name: KubeDNS
    annotations:
      prometheus.io/port: "9153"
      prometheus.io/scrape: "true"
  spec:
    clusterIP: 10.96.0.10
    selector:
      k8s-app: kube-dns
    ports:
    - name: dns
      port: 53
      targetPort: 53
      protocol: UDP
    - name: dns-tcp
      port: 53
      targetPort: 53
      protocol: TCP
    - name: metrics
      port: 9153
      targetPort: 9153
      protocol: TCP
- apiVersion: apps/v1
  kind: Deployment
  metadata:
    name: coredns
    namespace: kube-system
    labels:
      k8s-app: kube-dns
  spec:
    replicas: 1
    selector:
      matchLabels:
        k8s-app: kube-dns
    strategy:
      type: RollingUpdate
      rollingUpdate:
        maxUnavailable: 0
    template:
      metadata:
        labels:
          k8s-app: kube-dns
      spec:
        serviceAccountName: coredns
        priorityClassName: system-cluster-critical
        dnsPolicy: Default
        nodeSelector:
          node-role.kubernetes.io/master: ""
        tolerations:
        - operator: Exists
          effect: NoSchedule
        affinity:
          podAntiAffinity:
            preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                labelSelector:
                  matchLabels:
                    k8s-app: kube-dns
                topologyKey: kubernetes.io/hostname
        containers:
        - name: coredns
          image: anykube.local/coredns:whole
          imagePullPolicy: IfNotPresent
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              add:
              - NET_BIND_SERVICE
              drop:
              - all
          args:
          - -conf
          - /etc/coredns/Corefile
          ports:
          - name: dns
            containerPort: 53
            protocol: UDP
          - name: dns-tcp
            containerPort: 53
            protocol: TCP
          - name: metrics
            containerPort: 9153
            protocol: TCP
          volumeMounts:
          - name: config-volume
            mountPath: /etc/coredns
            readOnly: true
        volumes:
        - name: config-volume
          configMap:
            name: coredns
            items:
            - key: Corefile
              path: Corefile
- apiVersion: admissionregistration.k8s.io/v1
  kind: ValidatingWebhookConfiguration
  metadata:
    name: anykube-network-policy
  webhooks:
  - name: network-policy.anykube.local
    clientConfig:
      url: https://172.18.0.1:10998
      caBundle: <the cluster's CA>
    rules:
    - apiGroups:
      - networking.k8s.io
      resources:
      - networkpolicies
      apiVersions:
      - v1
      operations:
      - CREATE
    admissionReviewVersions:
    - v1
    sideEffects: NoneOnDryRun
    failurePolicy: Ignore
    timeoutSeconds: 30
- apiVersion: storage.k8s.io/v1
  kind: StorageClass
  metadata:
    name: standard
    annotations:
      storageclass.kubernetes.io/is-default-class: "true"
  provisioner: rancher.io/local-path
  reclaimPolicy: Delete
  volumeBindingMode: WaitForFirstConsumer
- apiVersion: storage.k8s.io/v1
  kind: StorageClass
  metadata:
    name: shared
  provisioner: kubernetes.io/host-path
  reclaimPolicy: Delete
  volumeBindingMode: WaitForFirstConsumer
- apiVersion: rbac.authorization.k8s.io/v1
  kind: ClusterRole
  metadata:
    name: anykube:controllers
  rules:
  - apiGroups:
    - ""
    resources:
    - nodes
    verbs:
    - list
    - watch
    - patch
  - apiGroups:
    - ""
    resources:
    - events
    verbs:
    - create
  - apiGroups:
    - networking.k8s.io
    resources:
    - networkpolicies
    verbs:
    - list
    - watch
  - apiGroups:
    - ""
    resources:
    - pods
    verbs:
    - list
    - watch
  - apiGroups:
    - apps
    resources:
    - daemonsets
    verbs:
    - list
    - watch
  - apiGroups:
    - admissionregistration.k8s.io
    resources:
    - validatingwebhookconfigurations
    resourceNames:
    - anykube-network-policy
    verbs:
    - delete
  - apiGroups:
    - ""
    resources:
    - persistentvolumeclaims
    verbs:
    - list
    - watch
  - apiGroups:
    - ""
    resources:
    - persistentvolumes
    verbs:
    - get
    - list
    - watch
    - create
    - delete
  - apiGroups:
    - ""
    resources:
    - nodes
    verbs:
    - get
  - apiGroups:
    - ""
    resources:
    - events
    verbs:
    - create
  - apiGroups:
    - storage.k8s.io
    resources:
    - storageclasses
    verbs:
    - get
- apiVersion: rbac.authorization.k8s.io/v1
  kind: ClusterRoleBinding
  metadata:
    name: anykube:controllers
  roleRef:
    apiGroup: rbac.authorization.k8s.io
    kind: ClusterRole
    name: anykube:controllers
  subjects:
  - apiGroup: rbac.authorization.k8s.io
    kind: User
    name: anykube:controllers
- apiVersion: v1
  kind: ServiceAccount
  metadata:
    name: kube-proxy
    namespace: kube-system
- apiVersion: rbac.authorization.k8s.io/v1
  kind: ClusterRoleBinding
  metadata:
    name: kubeadm:node-proxier
  roleRef:
    apiGroup: rbac.authorization.k8s.io
    kind: ClusterRole
    name: system:node-proxier
  subjects:
  - kind: ServiceAccount
    name: kube-proxy
    namespace: kube-system
- apiVersion: v1
  kind: ConfigMap
  metadata:
    name: kube-proxy
    namespace: kube-system
    labels:
      app: kube-proxy
  data:
    config.conf: |
      apiVersion: kubeproxy.config.k8s.io/v1alpha1
      kind: KubeProxyConfiguration
      bindAddress: 0.0.0.0
      clientConnection:
        kubeconfig: /var/lib/kube-proxy/kubeconfig.conf
      clusterCIDR: 10.244.0.0/16
      mode: iptables
      iptables:
        minSyncPeriod: 100ms
      conntrack:
        maxPerCore: 0
        tcpEstablishedTimeout: 0s
        tcpCloseWaitTimeout: 0s
      oomScoreAdj: 0
    kubeconfig.conf: |
      apiVersion: v1
      kind: Config
      clusters:
      - name: default
        cluster:
          server: https://172.18.0.2:6443
          certificate-authority: /var/run/secrets/kubernetes.io/serviceaccount/ca.crt
      users:
      - name: default
        user:
          tokenFile: /var/run/secrets/kubernetes.io/serviceaccount/token
      contexts:
      - name: default
        context:
          cluster: default
          namespace: default
          user: default
      current-context: default
- apiVersion: rbac.authorization.k8s.io/v1
  kind: Role
  metadata:
    name: kube-proxy
    namespace: kube-system
  rules:
  - apiGroups:
    - ""
    resources:
    - configmaps
    resourceNames:
    - kube-proxy
    verbs:
    - get
- apiVersion: rbac.authorization.k8s.io/v1
  kind: RoleBinding
  metadata:
    name: kube-proxy
    namespace: kube-system
  roleRef:
    apiGroup: rbac.authorization.k8s.io
    kind: Role
    name: kube-proxy
  subjects:
  - kind: Group
    name: system:bootstrappers:kubeadm:default-node-token
- apiVersion: v1
  kind: ConfigMap
  metadata:
    name: kubeadm-config
    namespace: kube-system
  data:
    ClusterConfiguration: |
      apiVersion: kubeadm.k8s.io/v1beta2
      kind: ClusterConfiguration
      clusterName: golden
      kubernetesVersion: VERSION
      controlPlaneEndpoint: 172.18.0.2:6443
      certificatesDir: /etc/kubernetes/pki
      imageRepository: k8s.gcr.io
      networking:
        dnsDomain: cluster.local
        podSubnet: 10.244.0.0/16
        serviceSubnet: 10.96.0.0/16
      etcd:
        local:
          dataDir: /var/lib/etcd
      apiServer:
        certSANs:
        - localhost
        - 127.0.0.1
        timeoutForControlPlane: 4m0s
        extraArgs:
          authorization-mode: Node,RBAC
      controllerManager:
        extraArgs:
          enable-hostpath-provisioner: "true"
      scheduler: {}
      dns: {}
    ClusterStatus: |
      apiVersion: kubeadm.k8s.io/v1beta2
      kind: ClusterStatus
      apiEndpoints:
        golden-control-plane:
          advertiseAddress: 172.18.0.2
          bindPort: 6443
- apiVersion: rbac.authorization.k8s.io/v1
  kind: Role
  metadata:
    name: kubeadm:nodes-kubeadm-config
    namespace: kube-system
  rules:
  - apiGroups:
    - ""
    resources:
    - configmaps
    resourceNames:
    - kubeadm-config
    verbs:
    - get
- apiVersion: rbac.authorization.k8s.io/v1
  kind: RoleBinding
  metadata:
    name: kubeadm:nodes-kubeadm-config
    namespace: kube-system
  roleRef:
    apiGroup: rbac.authorization.k8s.io
    kind: Role
    name: kubeadm:nodes-kubeadm-config
  subjects:
  - kind: Group
    name: system:bootstrappers:kubeadm:default-node-token
  - kind: Group
    name: system:nodes
- apiVersion: v1
  kind: ConfigMap
  metadata:
    name: kubelet-config-1.18
    namespace: kube-system
  data:
    kubelet: |
      apiVersion: kubelet.config.k8s.io/v1beta1
      kind: KubeletConfiguration
      authentication:
        anonymous:
          enabled: false
        webhook:
          enabled: true
        x509:
          clientCAFile: /etc/kubernetes/pki/ca.crt
      authorization:
        mode: Webhook
      healthzBindAddress: 127.0.0.1
      healthzPort: 10248
      tlsCertFile: /var/lib/kubelet/pki/kubelet.crt
      tlsPrivateKeyFile: /var/lib/kubelet/pki/kubelet.key
      clusterDNS:
      - 10.96.0.10
      clusterDomain: cluster.local
      staticPodPath: /etc/kubernetes/manifests
      cgroupDriver: cgroupfs
      failSwapOn: false
      imageGCHighThresholdPercent: 100
      evictionHard:
        nodefs.available: 0%
        nodefs.inodesFree: 0%
        imagefs.available: 0%
- apiVersion: rbac.authorization.k8s.io/v1
  kind: Role
  metadata:
    name: kubeadm:kubelet-config-1.18
    namespace: kube-system
  rules:
  - apiGroups:
    - ""
    resources:
    - configmaps
    resourceNames:
    - kubelet-config-1.18
    verbs:
    - get
- apiVersion: rbac.authorization.k8s.io/v1
  kind: RoleBinding
  metadata:
    name: kubeadm:kubelet-config-1.18
    namespace: kube-system
  roleRef:
    apiGroup: rbac.authorization.k8s.io
    kind: Role
    name: kubeadm:kubelet-config-1.18
  subjects:
  - kind: Group
    name: system:nodes
  - kind: Group
    name: system:bootstrappers:kubeadm:default-node-token
- apiVersion: v1
  kind: ConfigMap
  metadata:
    name: cluster-info
    namespace: kube-public
  data:
    kubeconfig: |
      apiVersion: v1
      kind: Config
      clusters:
      - name: ""
        cluster:
          server: https://172.18.0.2:6443
          certificate-authority-data: <the cluster's CA>
- apiVersion: rbac.authorization.k8s.io/v1
  kind: Role
  metadata:
    name: kubeadm:bootstrap-signer-clusterinfo
    namespace: kube-public
  rules:
  - apiGroups:
    - ""
    resources:
    - configmaps
    resourceNames:
    - cluster-info
    verbs:
    - get
- apiVersion: rbac.authorization.k8s.io/v1
  kind: RoleBinding
  metadata:
    name: kubeadm:bootstrap-signer-clusterinfo
    namespace: kube-public
  roleRef:
    apiGroup: rbac.authorization.k8s.io
    kind: Role
    name: kubeadm:bootstrap-signer-clusterinfo
  subjects:
  - kind: User
    name: system:anonymous
- apiVersion: rbac.authorization.k8s.io/v1
  kind: ClusterRole
  metadata:
    name: kubeadm:get-nodes
  rules:
  - apiGroups:
    - ""
    resources:
    - nodes
    verbs:
    - get
- apiVersion: rbac.authorization.k8s.io/v1
  kind: ClusterRoleBinding
  metadata:
    name: kubeadm:get-nodes
  roleRef:
    apiGroup: rbac.authorization.k8s.io
    kind: ClusterRole
    name: kubeadm:get-nodes
  subjects:
  - kind: Group
    name: system:bootstrappers:kubeadm:default-node-token
- apiVersion: rbac.authorization.k8s.io/v1
  kind: ClusterRoleBinding
  metadata:
    name: kubeadm:kubelet-bootstrap
  roleRef:
    apiGroup: rbac.authorization.k8s.io
    kind: ClusterRole
    name: system:node-bootstrapper
  subjects:
  - kind: Group
    name: system:bootstrappers:kubeadm:default-node-token
- apiVersion: rbac.authorization.k8s.io/v1
  kind: ClusterRoleBinding
  metadata:
    name: kubeadm:node-autoapprove-bootstrap
  roleRef:
    apiGroup: rbac.authorization.k8s.io
    kind: ClusterRole
    name: system:certificates.k8s.io:certificatesigningrequests:nodeclient
  subjects:
  - kind: Group
    name: system:bootstrappers:kubeadm:default-node-token
- apiVersion: rbac.authorization.k8s.io/v1
  kind: ClusterRoleBinding
  metadata:
    name: kubeadm:node-autoapprove-certificate-rotation
  roleRef:
    apiGroup: rbac.authorization.k8s.io
    kind: ClusterRole
    name: system:certificates.k8s.io:certificatesigningrequests:selfnodeclient
  subjects:
  - kind: Group
    name: system:nodes
controllers:
  pod-cidrs:
    prefixes:
      10.244.0.0/16: 24
    planned:
      golden-control-plane:
      - 10.244.0.0/24
      golden-worker:
      - 10.244.1.0/24
  network-policy:
    webhook: anykube-network-policy
    holdSeconds: 25
    namespace: kube-system
    enforcer: kube-router
  local-path:
    provisioner: rancher.io/local-path
    directory: /var/local-path-provisioner
