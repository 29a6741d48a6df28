# What `import` read of two hosts of tests/light/test_import.py, without keys, and with containerd's tables cut short.
hosts:
  debian@192.0.2.11:
    files:
      /etc/apt/sources.list: |
        deb [signed-by=/usr/share/keyrings/stand-in-archive.asc] http://192.0.2.1/debian trixie main
      /etc/apt/sources.list.d/docker.list: |
        deb [signed-by=/etc/apt/keyrings/docker.asc] http://192.0.2.1/docker/debian trixie stable
      /etc/apt/sources.list.d/kubernetes.list: |
        deb [signed-by=/etc/apt/keyrings/kubernetes.asc] http://192.0.2.1/kubernetes/v1.33/deb/ /
      /etc/containerd/certs.d/registry.k8s.io/hosts.toml: |
        [host."http://192.0.2.1"]
        capabilities = ["pull", "resolve"]
      /etc/containerd/config.toml: &id001 |
        version = 3
        root = '/var/lib/containerd'
        state = '/run/containerd'
        temp = ''
        disabled_plugins = []
        required_plugins = []
        oom_score = 0
        imports = []
            [plugins.'io.containerd.cri.v1.images'.pinned_images]
              sandbox = 'registry.k8s.io/pause:3.10'
            [plugins.'io.containerd.cri.v1.images'.registry]
              config_path = '/etc/containerd/certs.d'
            [plugins.'io.containerd.cri.v1.images'.image_decryption]
              key_model = 'node'
          [plugins.'io.containerd.cri.v1.runtime']
            enable_selinux = false
            selinux_category_range = 1024
            max_container_log_line_size = 16384
            disable_apparmor = false
            restrict_oom_score_adj = false
            disable_proc_mount = false
            unset_seccomp_profile = ''
            tolerate_missing_hugetlb_controller = true
            disable_hugetlb_controller = true
            device_ownership_from_security_context = false
            ignore_image_defined_volumes = false
            netns_mounts_under_state_dir = false
            enable_unprivileged_ports = true
            enable_unprivileged_icmp = true
            enable_cdi = true
            cdi_spec_dirs = ['/etc/cdi', '/var/run/cdi']
            drain_exec_sync_io_timeout = '0s'
            ignore_deprecation_warnings = []
                  [plugins.'io.containerd.cri.v1.runtime'.containerd.runtimes.runc.options]
                    BinaryName = ''
                    CriuImagePath = ''
                    CriuWorkPath = ''
                    IoGid = 0
                    IoUid = 0
                    NoNewKeyring = false
                    Root = ''
                    ShimCgroup = ''
                    SystemdCgroup = true
      /etc/default/kubelet: |
        KUBELET_EXTRA_ARGS=
      /etc/kubernetes/audit/policy.yaml: |
        apiVersion: audit.k8s.io/v1
        kind: Policy
        rules: [{level: None}]
      /etc/kubernetes/encryption/config.yaml: |
        apiVersion: apiserver.config.k8s.io/v1
        kind: EncryptionConfiguration
        resources:
        - resources: [secrets]
          providers: [{secretbox: {keys: [{name: one, secret: dGhlIGtleSBvZiB0aGlzIGNsdXN0ZXIncyBTZWNyZXQ=}]}}]
      /etc/kubernetes/manifests/.kubelet-keep: ''
      /etc/kubernetes/manifests/etcd.yaml: &id002 |
        apiVersion: v1
        kind: Pod
        metadata:
          annotations:
            kubeadm.kubernetes.io/etcd.advertise-client-urls: https://192.0.2.11:2379
          creationTimestamp: null
          labels:
            component: etcd
            tier: control-plane
          name: etcd
          namespace: kube-system
        spec:
          containers:
          - command:
            - etcd
            - --advertise-client-urls=https://192.0.2.11:2379
            - --cert-file=/etc/kubernetes/pki/etcd/server.crt
            - --client-cert-auth=true
            - --data-dir=/var/lib/etcd
            - --experimental-initial-corrupt-check=true
            - --experimental-watch-progress-notify-interval=5s
            - --initial-advertise-peer-urls=https://192.0.2.11:2380
            - --initial-cluster=cp-0=https://192.0.2.11:2380
            - --key-file=/etc/kubernetes/pki/etcd/server.key
            - --listen-client-urls=https://127.0.0.1:2379,https://192.0.2.11:2379
            - --listen-metrics-urls=http://127.0.0.1:2381
            - --listen-peer-urls=https://192.0.2.11:2380
            - --name=cp-0
            - --peer-cert-file=/etc/kubernetes/pki/etcd/peer.crt
            - --peer-client-cert-auth=true
            - --peer-key-file=/etc/kubernetes/pki/etcd/peer.key
            - --peer-trusted-ca-file=/etc/kubernetes/pki/etcd/ca.crt
            - --snapshot-count=10000
            - --trusted-ca-file=/etc/kubernetes/pki/etcd/ca.crt
            image: registry.k8s.io/etcd:3.5.21-0
            imagePullPolicy: IfNotPresent
            livenessProbe:
              failureThreshold: 8
              httpGet:
                host: 127.0.0.1
                path: /livez
                port: 2381
                scheme: HTTP
              initialDelaySeconds: 10
              periodSeconds: 10
              timeoutSeconds: 15
            name: etcd
            readinessProbe:
              failureThreshold: 3
              httpGet:
                host: 127.0.0.1
                path: /readyz
                port: 2381
                scheme: HTTP
              periodSeconds: 1
              timeoutSeconds: 15
            resources:
              requests:
                cpu: 100m
                memory: 100Mi
            startupProbe:
              failureThreshold: 24
              httpGet:
                host: 127.0.0.1
                path: /readyz
                port: 2381
                scheme: HTTP
              initialDelaySeconds: 10
              periodSeconds: 10
              timeoutSeconds: 15
            volumeMounts:
            - mountPath: /var/lib/etcd
              name: etcd-data
            - mountPath: /etc/kubernetes/pki/etcd
              name: etcd-certs
          hostNetwork: true
          priority: 2000001000
          priorityClassName: system-node-critical
          securityContext:
            seccompProfile:
              type: RuntimeDefault
          volumes:
          - hostPath:
              path: /etc/kubernetes/pki/etcd
              type: DirectoryOrCreate
            name: etcd-certs
          - hostPath:
              path: /var/lib/etcd
              type: DirectoryOrCreate
            name: etcd-data
        status: {}
      /etc/kubernetes/manifests/kube-apiserver.yaml: &id003 |
        apiVersion: v1
        kind: Pod
        metadata:
          annotations:
            kubeadm.kubernetes.io/kube-apiserver.advertise-address.endpoint: 192.0.2.11:6443
          creationTimestamp: null
          labels:
            component: kube-apiserver
            tier: control-plane
          name: kube-apiserver
          namespace: kube-system
        spec:
          containers:
          - command:
            - kube-apiserver
            - --advertise-address=192.0.2.11
            - --allow-privileged=true
            - --audit-log-path=-
            - --audit-policy-file=/etc/kubernetes/audit/policy.yaml
            - --authorization-mode=Node,RBAC
            - --client-ca-file=/etc/kubernetes/pki/ca.crt
            - --enable-admission-plugins=NodeRestriction
            - --enable-bootstrap-token-auth=true
            - --encryption-provider-config=/etc/kubernetes/encryption/config.yaml
            - --etcd-cafile=/etc/kubernetes/pki/etcd/ca.crt
            - --etcd-certfile=/etc/kubernetes/pki/apiserver-etcd-client.crt
            - --etcd-keyfile=/etc/kubernetes/pki/apiserver-etcd-client.key
            - --etcd-servers=https://127.0.0.1:2379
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
            - --secure-port=6443
            - --service-account-issuer=https://kubernetes.default.svc.cluster.local
            - --service-account-key-file=/etc/kubernetes/pki/sa.pub
            - --service-account-signing-key-file=/etc/kubernetes/pki/sa.key
            - --service-cluster-ip-range=10.96.0.0/12
            - --tls-cert-file=/etc/kubernetes/pki/apiserver.crt
            - --tls-private-key-file=/etc/kubernetes/pki/apiserver.key
            image: registry.k8s.io/kube-apiserver:v1.33.4
            imagePullPolicy: IfNotPresent
            livenessProbe:
              failureThreshold: 8
              httpGet:
                host: 192.0.2.11
                path: /livez
                port: 6443
                scheme: HTTPS
              initialDelaySeconds: 10
              periodSeconds: 10
              timeoutSeconds: 15
            name: kube-apiserver
            readinessProbe:
              failureThreshold: 3
              httpGet:
                host: 192.0.2.11
                path: /readyz
                port: 6443
                scheme: HTTPS
              periodSeconds: 1
              timeoutSeconds: 15
            resources:
              requests:
                cpu: 250m
            startupProbe:
              failureThreshold: 24
              httpGet:
                host: 192.0.2.11
                path: /livez
                port: 6443
                scheme: HTTPS
              initialDelaySeconds: 10
              periodSeconds: 10
              timeoutSeconds: 15
            volumeMounts:
            - mountPath: /etc/kubernetes/audit
              name: audit
              readOnly: true
            - mountPath: /etc/ssl/certs
              name: ca-certs
              readOnly: true
            - mountPath: /etc/kubernetes/encryption
              name: encryption
              readOnly: true
            - mountPath: /etc/ca-certificates
              name: etc-ca-certificates
              readOnly: true
            - mountPath: /etc/kubernetes/pki
              name: k8s-certs
              readOnly: true
            - mountPath: /usr/local/share/ca-certificates
              name: usr-local-share-ca-certificates
              readOnly: true
            - mountPath: /usr/share/ca-certificates
              name: usr-share-ca-certificates
              readOnly: true
          hostNetwork: true
          priority: 2000001000
          priorityClassName: system-node-critical
          securityContext:
            seccompProfile:
              type: RuntimeDefault
          volumes:
          - hostPath:
              path: /etc/kubernetes/audit
              type: ""
            name: audit
          - hostPath:
              path: /etc/ssl/certs
              type: DirectoryOrCreate
            name: ca-certs
          - hostPath:
              path: /etc/kubernetes/encryption
              type: ""
            name: encryption
          - hostPath:
              path: /etc/ca-certificates
              type: DirectoryOrCreate
            name: etc-ca-certificates
          - hostPath:
              path: /etc/kubernetes/pki
              type: DirectoryOrCreate
            name: k8s-certs
          - hostPath:
              path: /usr/local/share/ca-certificates
              type: DirectoryOrCreate
            name: usr-local-share-ca-certificates
          - hostPath:
              path: /usr/share/ca-certificates
              type: DirectoryOrCreate
            name: usr-share-ca-certificates
        status: {}
      /etc/kubernetes/manifests/kube-controller-manager.yaml: &id004 |
        apiVersion: v1
        kind: Pod
        metadata:
          creationTimestamp: null
          labels:
            component: kube-controller-manager
            tier: control-plane
          name: kube-controller-manager
          namespace: kube-system
        spec:
          containers:
          - command:
            - kube-controller-manager
            - --allocate-node-cidrs=true
            - --authentication-kubeconfig=/etc/kubernetes/controller-manager.conf
            - --authorization-kubeconfig=/etc/kubernetes/controller-manager.conf
            - --bind-address=127.0.0.1
            - --client-ca-file=/etc/kubernetes/pki/ca.crt
            - --cluster-cidr=10.244.0.0/16
            - --cluster-name=kubernetes
            - --cluster-signing-cert-file=/etc/kubernetes/pki/ca.crt
            - --cluster-signing-key-file=/etc/kubernetes/pki/ca.key
            - --controllers=*,bootstrapsigner,tokencleaner
            - --kubeconfig=/etc/kubernetes/controller-manager.conf
            - --leader-elect=true
            - --requestheader-client-ca-file=/etc/kubernetes/pki/front-proxy-ca.crt
            - --root-ca-file=/etc/kubernetes/pki/ca.crt
            - --service-account-private-key-file=/etc/kubernetes/pki/sa.key
            - --service-cluster-ip-range=10.96.0.0/12
            - --use-service-account-credentials=true
            image: registry.k8s.io/kube-controller-manager:v1.33.4
            imagePullPolicy: IfNotPresent
            livenessProbe:
              failureThreshold: 8
              httpGet:
                host: 127.0.0.1
                path: /healthz
                port: 10257
                scheme: HTTPS
              initialDelaySeconds: 10
              periodSeconds: 10
              timeoutSeconds: 15
            name: kube-controller-manager
            resources:
              requests:
                cpu: 200m
            startupProbe:
              failureThreshold: 24
              httpGet:
                host: 127.0.0.1
                path: /healthz
                port: 10257
                scheme: HTTPS
              initialDelaySeconds: 10
              periodSeconds: 10
              timeoutSeconds: 15
            volumeMounts:
            - mountPath: /etc/ssl/certs
              name: ca-certs
              readOnly: true
            - mountPath: /etc/ca-certificates
              name: etc-ca-certificates
              readOnly: true
            - mountPath: /usr/libexec/kubernetes/kubelet-plugins/volume/exec
              name: flexvolume-dir
            - mountPath: /etc/kubernetes/pki
              name: k8s-certs
              readOnly: true
            - mountPath: /etc/kubernetes/controller-manager.conf
              name: kubeconfig
              readOnly: true
            - mountPath: /usr/local/share/ca-certificates
              name: usr-local-share-ca-certificates
              readOnly: true
            - mountPath: /usr/share/ca-certificates
              name: usr-share-ca-certificates
              readOnly: true
          hostNetwork: true
          priority: 2000001000
          priorityClassName: system-node-critical
          securityContext:
            seccompProfile:
              type: RuntimeDefault
          volumes:
          - hostPath:
              path: /etc/ssl/certs
              type: DirectoryOrCreate
            name: ca-certs
          - hostPath:
              path: /etc/ca-certificates
              type: DirectoryOrCreate
            name: etc-ca-certificates
          - hostPath:
              path: /usr/libexec/kubernetes/kubelet-plugins/volume/exec
              type: DirectoryOrCreate
            name: flexvolume-dir
          - hostPath:
              path: /etc/kubernetes/pki
              type: DirectoryOrCreate
            name: k8s-certs
          - hostPath:
              path: /etc/kubernetes/controller-manager.conf
              type: FileOrCreate
            name: kubeconfig
          - hostPath:
              path: /usr/local/share/ca-certificates
              type: DirectoryOrCreate
            name: usr-local-share-ca-certificates
          - hostPath:
              path: /usr/share/ca-certificates
              type: DirectoryOrCreate
            name: usr-share-ca-certificates
        status: {}
      /etc/kubernetes/manifests/kube-scheduler.yaml: |
        apiVersion: v1
        kind: Pod
        metadata:
          creationTimestamp: null
          labels:
            component: kube-scheduler
            tier: control-plane
          name: kube-scheduler
          namespace: kube-system
        spec:
          containers:
          - command:
            - kube-scheduler
            - --authentication-kubeconfig=/etc/kubernetes/scheduler.conf
            - --authorization-kubeconfig=/etc/kubernetes/scheduler.conf
            - --bind-address=127.0.0.1
            - --kubeconfig=/etc/kubernetes/scheduler.conf
            - --leader-elect=true
            - --profiling=false
            image: registry.k8s.io/kube-scheduler:v1.33.4
            imagePullPolicy: IfNotPresent
            livenessProbe:
              failureThreshold: 8
              httpGet:
                host: 127.0.0.1
                path: /livez
                port: 10259
                scheme: HTTPS
              initialDelaySeconds: 10
              periodSeconds: 10
              timeoutSeconds: 15
            name: kube-scheduler
            readinessProbe:
              failureThreshold: 3
              httpGet:
                host: 127.0.0.1
                path: /readyz
                port: 10259
                scheme: HTTPS
              periodSeconds: 1
              timeoutSeconds: 15
            resources:
              requests:
                cpu: 50m
            startupProbe:
              failureThreshold: 24
              httpGet:
                host: 127.0.0.1
                path: /livez
                port: 10259
                scheme: HTTPS
              initialDelaySeconds: 10
              periodSeconds: 10
              timeoutSeconds: 15
            volumeMounts:
            - mountPath: /etc/kubernetes/scheduler.conf
              name: kubeconfig
              readOnly: true
          hostNetwork: true
          priority: 2000001000
          priorityClassName: system-node-critical
          securityContext:
            seccompProfile:
              type: RuntimeDefault
          volumes:
          - hostPath:
              path: /etc/kubernetes/scheduler.conf
              type: FileOrCreate
            name: kubeconfig
        status: {}
      /var/lib/kubelet/config.yaml: |
        apiVersion: kubelet.config.k8s.io/v1beta1
        authentication:
          anonymous:
            enabled: false
          webhook:
            cacheTTL: 0s
            enabled: true
          x509:
            clientCAFile: /etc/kubernetes/pki/ca.crt
        authorization:
          mode: Webhook
          webhook:
            cacheAuthorizedTTL: 0s
            cacheUnauthorizedTTL: 0s
        cgroupDriver: systemd
        clusterDNS:
        - 10.96.0.10
        clusterDomain: cluster.local
        containerRuntimeEndpoint: ""
        cpuManagerReconcilePeriod: 0s
        crashLoopBackOff: {}
        evictionPressureTransitionPeriod: 0s
        fileCheckFrequency: 0s
        healthzBindAddress: 127.0.0.1
        healthzPort: 10248
        httpCheckFrequency: 0s
        imageMaximumGCAge: 0s
        imageMinimumGCAge: 0s
        kind: KubeletConfiguration
        logging:
          flushFrequency: 0
          options:
            json:
              infoBufferSize: "0"
            text:
              infoBufferSize: "0"
          verbosity: 0
        maxPods: 77
        memorySwap: {}
        nodeStatusReportFrequency: 0s
        nodeStatusUpdateFrequency: 0s
        rotateCertificates: true
        runtimeRequestTimeout: 0s
        shutdownGracePeriod: 0s
        shutdownGracePeriodCriticalPods: 0s
        staticPodPath: /etc/kubernetes/manifests
        streamingConnectionIdleTimeout: 0s
        syncFrequency: 0s
        volumeStatsAggPeriod: 0s
        podPidsLimit: 4321
      /var/lib/kubelet/kubeadm-flags.env: |
        KUBELET_KUBEADM_ARGS="--container-runtime-endpoint=unix:///var/run/containerd/containerd.sock --node-ip=192.0.2.11 --pod-infra-container-image=registry.k8s.io/pause:3.10"
    said:
      boot-id: 41463442-cbf1-4c2f-8980-2a44982aae4b
      containerd: *id001
      containerd-default: &id005 |
        version = 3
        root = '/var/lib/containerd'
        state = '/run/containerd'
        temp = ''
        disabled_plugins = []
        required_plugins = []
        oom_score = 0
        imports = []
            [plugins.'io.containerd.cri.v1.images'.pinned_images]
              sandbox = 'registry.k8s.io/pause:3.10'
            [plugins.'io.containerd.cri.v1.images'.registry]
              config_path = ''
            [plugins.'io.containerd.cri.v1.images'.image_decryption]
              key_model = 'node'
          [plugins.'io.containerd.cri.v1.runtime']
            enable_selinux = false
            selinux_category_range = 1024
            max_container_log_line_size = 16384
            disable_apparmor = false
            restrict_oom_score_adj = false
            disable_proc_mount = false
            unset_seccomp_profile = ''
            tolerate_missing_hugetlb_controller = true
            disable_hugetlb_controller = true
            device_ownership_from_security_context = false
            ignore_image_defined_volumes = false
            netns_mounts_under_state_dir = false
            enable_unprivileged_ports = true
            enable_unprivileged_icmp = true
            enable_cdi = true
            cdi_spec_dirs = ['/etc/cdi', '/var/run/cdi']
            drain_exec_sync_io_timeout = '0s'
            ignore_deprecation_warnings = []
                  [plugins.'io.containerd.cri.v1.runtime'.containerd.runtimes.runc.options]
                    BinaryName = ''
                    CriuImagePath = ''
                    CriuWorkPath = ''
                    IoGid = 0
                    IoUid = 0
                    NoNewKeyring = false
                    Root = ''
                    ShimCgroup = ''
                    SystemdCgroup = false
      kubelet-arguments: |
        /usr/bin/kubelet
        --kubeconfig=/etc/kubernetes/kubelet.conf
        --bootstrap-kubeconfig=/etc/kubernetes/bootstrap-kubelet.conf
        --config=/var/lib/kubelet/config.yaml
        --container-runtime-endpoint=unix:///var/run/containerd/containerd.sock
        --node-ip=192.0.2.11
        --pod-infra-container-image=registry.k8s.io/pause:3.10
      kubelet-package: |
        kubelet: /usr/bin/kubelet
        kubelet: /usr/bin/kubelet
      machine-id: cf7c696fc9264bc18dfe4ed13e11b7fb
      proxies: ''
      rendered/etcd.yaml: *id002
      rendered/kube-apiserver.yaml: *id003
      rendered/kube-controller-manager.yaml: *id004
      rendered/kube-scheduler.yaml: |
        apiVersion: v1
        kind: Pod
        metadata:
          creationTimestamp: null
          labels:
            component: kube-scheduler
            tier: control-plane
          name: kube-scheduler
          namespace: kube-system
        spec:
          containers:
          - command:
            - kube-scheduler
            - --authentication-kubeconfig=/etc/kubernetes/scheduler.conf
            - --authorization-kubeconfig=/etc/kubernetes/scheduler.conf
            - --bind-address=127.0.0.1
            - --kubeconfig=/etc/kubernetes/scheduler.conf
            - --leader-elect=true
            image: registry.k8s.io/kube-scheduler:v1.33.4
            imagePullPolicy: IfNotPresent
            livenessProbe:
              failureThreshold: 8
              httpGet:
                host: 127.0.0.1
                path: /livez
                port: 10259
                scheme: HTTPS
              initialDelaySeconds: 10
              periodSeconds: 10
              timeoutSeconds: 15
            name: kube-scheduler
            readinessProbe:
              failureThreshold: 3
              httpGet:
                host: 127.0.0.1
                path: /readyz
                port: 10259
                scheme: HTTPS
              periodSeconds: 1
              timeoutSeconds: 15
            resources:
              requests:
                cpu: 100m
            startupProbe:
              failureThreshold: 24
              httpGet:
                host: 127.0.0.1
                path: /livez
                port: 10259
                scheme: HTTPS
              initialDelaySeconds: 10
              periodSeconds: 10
              timeoutSeconds: 15
            volumeMounts:
            - mountPath: /etc/kubernetes/scheduler.conf
              name: kubeconfig
              readOnly: true
          hostNetwork: true
          priority: 2000001000
          priorityClassName: system-node-critical
          securityContext:
            seccompProfile:
              type: RuntimeDefault
          volumes:
          - hostPath:
              path: /etc/kubernetes/scheduler.conf
              type: FileOrCreate
            name: kubeconfig
        status: {}
  debian@192.0.2.12:
    files:
      /etc/apt/sources.list: |
        deb [signed-by=/usr/share/keyrings/stand-in-archive.asc] http://192.0.2.1/debian trixie main
      /etc/apt/sources.list.d/docker.list: |
        deb [signed-by=/etc/apt/keyrings/docker.asc] http://192.0.2.1/docker/debian trixie stable
      /etc/apt/sources.list.d/kubernetes.list: |
        deb [signed-by=/etc/apt/keyrings/kubernetes.asc] http://192.0.2.1/kubernetes/v1.33/deb/ /
      /etc/containerd/certs.d/registry.k8s.io/hosts.toml: |
        [host."http://192.0.2.1"]
        capabilities = ["pull", "resolve"]
      /etc/containerd/config.toml: *id001
      /etc/default/kubelet: |
        KUBELET_EXTRA_ARGS=
      /etc/kubernetes/manifests/.kubelet-keep: ''
      /var/lib/kubelet/config.yaml: |
        apiVersion: kubelet.config.k8s.io/v1beta1
        authentication:
          anonymous:
            enabled: false
          webhook:
            cacheTTL: 0s
            enabled: true
          x509:
            clientCAFile: /etc/kubernetes/pki/ca.crt
        authorization:
          mode: Webhook
          webhook:
            cacheAuthorizedTTL: 0s
            cacheUnauthorizedTTL: 0s
        cgroupDriver: systemd
        clusterDNS:
        - 10.96.0.10
        clusterDomain: cluster.local
        containerRuntimeEndpoint: ""
        cpuManagerReconcilePeriod: 0s
        crashLoopBackOff: {}
        evictionPressureTransitionPeriod: 0s
        fileCheckFrequency: 0s
        healthzBindAddress: 127.0.0.1
        healthzPort: 10248
        httpCheckFrequency: 0s
        imageMaximumGCAge: 0s
        imageMinimumGCAge: 0s
        kind: KubeletConfiguration
        logging:
          flushFrequency: 0
          options:
            json:
              infoBufferSize: "0"
            text:
              infoBufferSize: "0"
          verbosity: 0
        maxPods: 77
        memorySwap: {}
        nodeStatusReportFrequency: 0s
        nodeStatusUpdateFrequency: 0s
        rotateCertificates: true
        runtimeRequestTimeout: 0s
        shutdownGracePeriod: 0s
        shutdownGracePeriodCriticalPods: 0s
        staticPodPath: /etc/kubernetes/manifests
        streamingConnectionIdleTimeout: 0s
        syncFrequency: 0s
        volumeStatsAggPeriod: 0s
      /var/lib/kubelet/kubeadm-flags.env: |
        KUBELET_KUBEADM_ARGS="--container-runtime-endpoint=unix:///var/run/containerd/containerd.sock --pod-infra-container-image=registry.k8s.io/pause:3.10"
    said:
      boot-id: 48dc5958-6932-42e5-a750-e6f7f442fdd0
      containerd: *id001
      containerd-default: *id005
      kubelet-arguments: |
        /usr/bin/kubelet
        --kubeconfig=/etc/kubernetes/kubelet.conf
        --bootstrap-kubeconfig=/etc/kubernetes/bootstrap-kubelet.conf
        --config=/var/lib/kubelet/config.yaml
        --container-runtime-endpoint=unix:///var/run/containerd/containerd.sock
        --pod-infra-container-image=registry.k8s.io/pause:3.10
      kubelet-package: |
        kubelet: /usr/bin/kubelet
        kubelet: /usr/bin/kubelet
      machine-id: 30f90c6fb79a497b887900dd5eebbbdd
      proxies: ''
lists:
  /api/v1/namespaces/kube-system/configmaps:
  - data:
      config.conf: |-
        apiVersion: kubeproxy.config.k8s.io/v1alpha1
        bindAddress: 0.0.0.0
        bindAddressHardFail: false
        clientConnection:
          acceptContentTypes: ""
          burst: 0
          contentType: ""
          kubeconfig: /var/lib/kube-proxy/kubeconfig.conf
          qps: 0
        clusterCIDR: 10.244.0.0/16
        configSyncPeriod: 0s
        conntrack:
          maxPerCore: 0
          min: null
          tcpBeLiberal: false
          tcpCloseWaitTimeout: null
          tcpEstablishedTimeout: null
          udpStreamTimeout: 0s
          udpTimeout: 0s
        detectLocal:
          bridgeInterface: ""
          interfaceNamePrefix: ""
        detectLocalMode: ""
        enableProfiling: false
        healthzBindAddress: ""
        hostnameOverride: ""
        iptables:
          localhostNodePorts: null
          masqueradeAll: false
          masqueradeBit: null
          minSyncPeriod: 0s
          syncPeriod: 1m17s
        ipvs:
          excludeCIDRs: null
          minSyncPeriod: 0s
          scheduler: ""
          strictARP: false
          syncPeriod: 0s
          tcpFinTimeout: 0s
          tcpTimeout: 0s
          udpTimeout: 0s
        kind: KubeProxyConfiguration
        logging:
          flushFrequency: 0
          options:
            json:
              infoBufferSize: "0"
            text:
              infoBufferSize: "0"
          verbosity: 0
        metricsBindAddress: ""
        mode: ""
        nftables:
          masqueradeAll: false
          masqueradeBit: null
          minSyncPeriod: 0s
          syncPeriod: 0s
        nodePortAddresses: null
        oomScoreAdj: null
        portRange: ""
        showHiddenMetricsForVersion: ""
        winkernel:
          enableDSR: false
          forwardHealthCheckVip: false
          networkName: ""
          rootHnsEndpointName: ""
          sourceVip: ""
      kubeconfig.conf: |-
        apiVersion: v1
        kind: Config
        clusters:
        - cluster:
            certificate-authority: /var/run/secrets/kubernetes.io/serviceaccount/ca.crt
            server: https://192.0.2.11:6443
          name: default
        contexts:
        - context:
            cluster: default
            namespace: default
            user: default
          name: default
        current-context: default
        users:
        - name: default
          user:
            tokenFile: /var/run/secrets/kubernetes.io/serviceaccount/token
    metadata:
      name: kube-proxy
  - data:
      ClusterConfiguration: |
        apiServer:
          extraArgs:
          - name: audit-policy-file
            value: /etc/kubernetes/audit/policy.yaml
          - name: audit-log-path
            value: '-'
          - name: encryption-provider-config
            value: /etc/kubernetes/encryption/config.yaml
          extraVolumes:
          - hostPath: /etc/kubernetes/audit
            mountPath: /etc/kubernetes/audit
            name: audit
            readOnly: true
          - hostPath: /etc/kubernetes/encryption
            mountPath: /etc/kubernetes/encryption
            name: encryption
            readOnly: true
        apiVersion: kubeadm.k8s.io/v1beta4
        caCertificateValidityPeriod: 87600h0m0s
        certificateValidityPeriod: 8760h0m0s
        certificatesDir: /etc/kubernetes/pki
        clusterName: kubernetes
        controlPlaneEndpoint: 192.0.2.11:6443
        controllerManager: {}
        dns: {}
        encryptionAlgorithm: RSA-2048
        etcd:
          local:
            dataDir: /var/lib/etcd
        imageRepository: registry.k8s.io
        kind: ClusterConfiguration
        kubernetesVersion: v1.33.4
        networking:
          dnsDomain: cluster.local
          podSubnet: 10.244.0.0/16
          serviceSubnet: 10.96.0.0/12
        proxy: {}
        scheduler: {}
    metadata:
      name: kubeadm-config
  - data:
      kubelet: |
        apiVersion: kubelet.config.k8s.io/v1beta1
        authentication:
          anonymous:
            enabled: false
          webhook:
            cacheTTL: 0s
            enabled: true
          x509:
            clientCAFile: /etc/kubernetes/pki/ca.crt
        authorization:
          mode: Webhook
          webhook:
            cacheAuthorizedTTL: 0s
            cacheUnauthorizedTTL: 0s
        cgroupDriver: systemd
        clusterDNS:
        - 10.96.0.10
        clusterDomain: cluster.local
        containerRuntimeEndpoint: ""
        cpuManagerReconcilePeriod: 0s
        crashLoopBackOff: {}
        evictionPressureTransitionPeriod: 0s
        fileCheckFrequency: 0s
        healthzBindAddress: 127.0.0.1
        healthzPort: 10248
        httpCheckFrequency: 0s
        imageMaximumGCAge: 0s
        imageMinimumGCAge: 0s
        kind: KubeletConfiguration
        logging:
          flushFrequency: 0
          options:
            json:
              infoBufferSize: "0"
            text:
              infoBufferSize: "0"
          verbosity: 0
        maxPods: 77
        memorySwap: {}
        nodeStatusReportFrequency: 0s
        nodeStatusUpdateFrequency: 0s
        rotateCertificates: true
        runtimeRequestTimeout: 0s
        shutdownGracePeriod: 0s
        shutdownGracePeriodCriticalPods: 0s
        staticPodPath: /etc/kubernetes/manifests
        streamingConnectionIdleTimeout: 0s
        syncFrequency: 0s
        volumeStatsAggPeriod: 0s
    metadata:
      name: kubelet-config
  /api/v1/nodes:
  - metadata:
      annotations:
        kubeadm.alpha.kubernetes.io/cri-socket: unix:///var/run/containerd/containerd.sock
        node.alpha.kubernetes.io/ttl: '0'
        volumes.kubernetes.io/controller-managed-attach-detach: 'true'
      creationTimestamp: '2027-01-02T06:11:37Z'
      labels:
        beta.kubernetes.io/arch: amd64
        beta.kubernetes.io/os: linux
        kubernetes.io/arch: amd64
        kubernetes.io/hostname: cp-0
        kubernetes.io/os: linux
        node-role.kubernetes.io/control-plane: ''
        node.kubernetes.io/exclude-from-external-load-balancers: ''
      name: cp-0
      resourceVersion: '628'
      uid: 7876b725-4c45-4669-891f-f869beb3fbf2
    spec:
      podCIDR: 10.244.0.0/24
      podCIDRs:
      - 10.244.0.0/24
      taints:
      - effect: NoSchedule
        key: node-role.kubernetes.io/control-plane
    status:
      addresses:
      - address: 192.0.2.11
        type: InternalIP
      - address: cp-0
        type: Hostname
      conditions:
      - lastHeartbeatTime: '2027-01-02T06:12:18Z'
        lastTransitionTime: '2027-01-02T06:11:51Z'
        message: kubelet is posting ready status
        reason: KubeletReady
        status: 'True'
        type: Ready
      nodeInfo:
        architecture: amd64
        bootID: 41463442-cbf1-4c2f-8980-2a44982aae4b
        containerRuntimeVersion: containerd://2.1.9+unknown
        kubeProxyVersion: ''
        kubeletVersion: v1.33.4
        machineID: cf7c696fc9264bc18dfe4ed13e11b7fb
        operatingSystem: linux
        osImage: Debian GNU/Linux 13 (trixie)
  - metadata:
      annotations:
        kubeadm.alpha.kubernetes.io/cri-socket: unix:///var/run/containerd/containerd.sock
        node.alpha.kubernetes.io/ttl: '0'
        volumes.kubernetes.io/controller-managed-attach-detach: 'true'
      creationTimestamp: '2027-01-02T06:11:52Z'
      labels:
        beta.kubernetes.io/arch: amd64
        beta.kubernetes.io/os: linux
        kubernetes.io/arch: amd64
        kubernetes.io/hostname: plain
        kubernetes.io/os: linux
      name: plain
      resourceVersion: '636'
      uid: 006ebf33-ea9a-4bc9-97e6-95d57f16daad
    spec:
      podCIDR: 10.244.1.0/24
      podCIDRs:
      - 10.244.1.0/24
    status:
      addresses:
      - address: 192.0.2.12
        type: InternalIP
      - address: plain
        type: Hostname
      conditions:
      - lastHeartbeatTime: '2027-01-02T06:12:23Z'
        lastTransitionTime: '2027-01-02T06:12:12Z'
        message: kubelet is posting ready status
        reason: KubeletReady
        status: 'True'
        type: Ready
      nodeInfo:
        architecture: amd64
        bootID: 48dc5958-6932-42e5-a750-e6f7f442fdd0
        containerRuntimeVersion: containerd://2.1.9+unknown
        kubeProxyVersion: ''
        kubeletVersion: v1.33.4
        machineID: 30f90c6fb79a497b887900dd5eebbbdd
        operatingSystem: linux
        osImage: Debian GNU/Linux 13 (trixie)
  /apis/apps/v1/namespaces/kube-system/daemonsets:
  - metadata:
      managedFields:
      - fieldsV1:
          f:metadata:
            f:annotations: {}
            f:labels: {}
          f:spec:
            f:revisionHistoryLimit: {}
            f:selector: {}
            f:template: {}
            f:updateStrategy: {}
        manager: kubeadm
      - fieldsV1: {}
        manager: kube-controller-manager
        subresource: status
      name: kube-proxy
  /apis/apps/v1/namespaces/kube-system/deployments:
  - metadata:
      managedFields:
      - fieldsV1:
          f:metadata:
            f:labels: {}
          f:spec:
            f:progressDeadlineSeconds: {}
            f:replicas: {}
            f:revisionHistoryLimit: {}
            f:selector: {}
            f:strategy: {}
            f:template: {}
        manager: kubeadm
      - fieldsV1:
          f:metadata:
            f:annotations: {}
        manager: kube-controller-manager
        subresource: status
      name: coredns
